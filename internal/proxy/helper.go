package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// helperArgument makes this binary ssh's ProxyCommand, which spares the user
// netcat and socat.
const helperArgument = "--deadbolt-proxy-command"

// The branch is taken here so that it exists in any program that embeds the library.
func init() {
	if len(os.Args) != 4 || os.Args[1] != helperArgument {
		return
	}
	if err := joinStreams(os.Getenv("ALL_PROXY"), net.JoinHostPort(os.Args[2], os.Args[3]), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "deadbolt: no tunnel through the sandbox's proxy: "+cause(err))
		os.Exit(1)
	}
	os.Exit(0)
}

// joinStreams connects in and out to hostport through the proxy at location.
func joinStreams(location, hostport string, in io.Reader, out io.Writer) error {
	through := parseParent(location, "ALL_PROXY")
	if through.url == nil {
		return cmp.Or(through.err, errors.New("ALL_PROXY is not set"))
	}
	t, err := policy.ParseTarget(hostport)
	if err != nil {
		return err
	}
	conn, err := net.Dial("tcp", through.url.Host)
	if err != nil {
		return err
	}
	defer conn.Close()
	tunnel, err := openTunnel(conn, through.url, t)
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(tunnel, in) // a broken tunnel shows in the other direction
		_ = closeWrite(tunnel)
	}()
	_, err = io.Copy(out, tunnel)
	return err
}
