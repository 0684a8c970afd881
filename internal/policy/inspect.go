package policy

// Inspect holds the rules that look inside connections to approved hosts.
type Inspect struct {
	Terminate Setting[bool] // network.tlsTerminate is present
}
