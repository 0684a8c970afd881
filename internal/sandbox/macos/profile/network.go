package profile

import (
	"path"
	"slices"
	"strconv"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

// writeNetwork allows no DNS: the resolver's socket and service stay closed.
func writeNetwork(w *sbpl.Writer, in Input, files *fileRules) error {
	network := in.Policy.Network
	w.Comment("The proxy, and listed ports of this host")
	for _, port := range append([]uint16{in.ProxyPort}, LocalPorts(in.Policy)...) {
		w.Allow("network-outbound", sbpl.Match("remote tcp", "localhost:"+strconv.Itoa(int(port))))
	}
	if network.LocalBinding.Value {
		// "localhost" misses the mapped address of a dual-stack socket.
		w.Allow("network-bind network-inbound", sbpl.Match("local ip", "*:*"))
		// A filter on the local end would match every outgoing connection.
		w.Allow("network-outbound", sbpl.Match("remote ip", "localhost:*"))
	}

	w.Comment("Unix sockets")
	w.Allow("system-socket", sbpl.Form("socket-domain AF_UNIX"))
	// A path does not show who made a socket, so those in the project count as
	// the host's, and only those in the private folders as the command's.
	sockets := filtersOf(files.private(), narrow)
	listed, err := parseRules(slices.DeleteFunc(slices.Clone(network.UnixSockets), func(r policy.PathRule) bool {
		return !path.IsAbs(r.Base) // macOS has no abstract sockets
	}))
	if err != nil {
		return err
	}
	sockets = append(sockets, filtersOf(listed, narrow)...)
	if network.AllUnixSockets.Value {
		sockets = []sbpl.Filter{sbpl.Match("regex", "^/")}
	}
	// Without the type, the kernel would refuse to hard-link a file into such a
	// folder, as the link would gain a right.
	isSocket := sbpl.Form("vnode-type SOCKET")
	foreign := []sbpl.Filter{isSocket}
	for i, socket := range sockets {
		sockets[i] = sbpl.All(isSocket, socket)
		foreign = append(foreign, sbpl.Not(socket))
	}
	w.Allow("network-bind network-inbound network-outbound", sockets...)
	// Otherwise a socket of the host could be moved to where it may be used.
	w.Deny("file-write-unlink file-link", sbpl.All(foreign...))
	// The resolver would carry any name out.
	w.Deny("network-outbound", sbpl.Match("literal", "/private/var/run/mDNSResponder"))
	return nil
}

// LocalPorts returns the listed ports of this host that need not go through the proxy.
func LocalPorts(p *policy.Policy) []uint16 {
	hosts := policy.NewHosts(p.Network)
	var ports []uint16
	for _, rule := range p.Network.Allow {
		target := policy.Target{Host: rule.Pattern, Port: rule.Port}
		local := rule.Pattern == policy.Localhost || rule.Pattern == "127.0.0.1" || rule.Pattern == "::1"
		if local && rule.Port != 0 && hosts.Decide(target).Standing == policy.HostAllowed && p.Inspect.Requests.On(target).Empty() {
			ports = append(ports, rule.Port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
