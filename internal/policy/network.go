package policy

// Network holds the rules about connections.
type Network struct {
	Allow []HostRule // a listed host port such as 5432 is the rule localhost:5432
	Deny  []HostRule

	Strict          Setting[bool] // an unlisted host is refused without asking
	DeniedAddresses []Entry       // addresses and CIDR ranges that no name may resolve to

	LocalBinding   Setting[bool] // ports listened on inside appear on the host's loopback
	UnixSockets    []PathRule    // host sockets that may be used; an abstract one has the Base "@name"
	AllUnixSockets Setting[bool]

	ParentProxy    ParentProxy
	HTTPProxyPort  Setting[uint16] // the user's own proxy on the host's loopback
	SOCKSProxyPort Setting[uint16]
}

// ParentProxy names a company proxy. Empty fields fall back to the
// supervisor's environment.
type ParentProxy struct {
	HTTP, HTTPS, NoProxy string
	Source               Source
}
