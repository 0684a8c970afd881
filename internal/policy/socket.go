package policy

import (
	"path"
	"slices"
	"strings"
)

// SocketMatcher returns a test for whether a host socket is allowed. It takes a
// path without links, or "@name" for an abstract socket.
func (n Network) SocketMatcher() func(socket string) bool {
	abstract := func(r PathRule) bool { return strings.HasPrefix(r.Base, "@") }
	paths := newPathSet(slices.DeleteFunc(slices.Clone(n.UnixSockets), abstract), false)
	return func(socket string) bool {
		if strings.HasPrefix(socket, "/") {
			return n.AllUnixSockets.Value || paths.covering(socket) != nil
		}
		return n.AllUnixSockets.Value || slices.ContainsFunc(n.UnixSockets, func(r PathRule) bool { return r.Base == socket })
	}
}

// WaysOut returns a warning for each listed socket that leads out of the sandbox.
func (n Network) WaysOut() []string {
	var warnings []string
	for _, r := range n.UnixSockets {
		if service := WayOut(r.String()); service != "" {
			warnings = append(warnings, "the allowed socket "+r.String()+" is a way out of the sandbox: "+service+" runs commands outside it")
		} else if service := serviceWithin(r); service != "" {
			warnings = append(warnings, "the allowed sockets of "+r.String()+" may include a way out of the sandbox: "+service+" runs commands outside it")
		}
	}
	return warnings
}

// serviceWithin names such a service whose usual socket a folder or pattern covers.
func serviceWithin(r PathRule) string {
	if !path.IsAbs(r.Base) {
		return ""
	}
	usual := []string{"/run/docker.sock", "/var/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock",
		"/run/dbus/system_bus_socket", "/run/systemd/private", "/tmp/.X11-unix/X0"}
	if parent, _ := path.Split(r.Base); parent == "/run/user/" {
		usual = append(usual, r.Base+"/bus")
	}
	rule := newPathSet([]PathRule{r}, false)
	for _, socket := range append(usual, "/run/user/1000/bus") {
		if rule.covering(socket) != nil {
			return WayOut(socket)
		}
	}
	return ""
}

// WayOut names the service behind a socket if whoever reaches it can have
// commands run outside the sandbox, and is empty otherwise.
func WayOut(socket string) string {
	name := path.Base(socket)
	switch {
	case strings.Contains(socket, "docker") && strings.HasSuffix(name, ".sock"):
		return "Docker"
	case name == "podman.sock" || name == "containerd.sock" || name == "crio.sock" || name == "buildkitd.sock" || name == "unix.socket":
		return "a container runtime"
	case name == "bus" || name == "system_bus_socket" || strings.Contains(socket, "/dbus"):
		return "D-Bus"
	case strings.HasSuffix(socket, "/systemd/private"):
		return "systemd"
	case strings.Contains(socket, "/tmux-"):
		return "tmux"
	case strings.Contains(socket, "/.X11-unix"):
		return "the X server"
	case Within(socket, "/run/WSL"):
		return "WSL's interop"
	}
	return ""
}
