//go:build darwin || linux

package macos

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/profile"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

func (sys system) start(spec engine.Spec) (_ engine.Process, err error) {
	if len(spec.Args) == 0 {
		return nil, errors.New("no command to run")
	}
	if err := sys.check(spec.Policy); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find the running program: %w", err)
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for the proxy: %w", err)
	}
	// Every user of this Mac can reach the port.
	token := rand.Text()
	spec.Network.Serve(listener, token)

	spec.Policy = spec.Final(policy.Seatbelt())
	if err := spec.SetUpCaches(); err != nil {
		listener.Close()
		return nil, err
	}
	in := profile.Input{
		Policy:    profile.Adapt(spec.Policy),
		Tag:       "deadbolt." + rand.Text(),
		ProxyPort: netip.MustParseAddrPort(listener.Addr().String()).Port(),
		Self:      fspath.Real(self),
	}
	in.Terminals, in.Outputs = sys.streams(spec.Files)
	text, err := compile(in)
	if err != nil {
		return nil, err
	}

	p := &process{members: members{sys, in.Tag}, job: spec.Job, notice: spec.Notice, listener: listener}
	defer func() {
		if err != nil {
			p.release()
		}
	}()
	p.grants.prepare(spec.Policy.Files, spec.Notice)
	if p.watcher, err = startWatcher(in.Self, in.Tag); err != nil {
		return nil, err
	}
	p.log = sys.startLog(p.watcher.group(), in.Tag, newExplainer(in.Policy, spec).report)
	if spec.Journal != nil {
		spec.Journal(false)
	}
	if err := p.launch(text, in.Self, spec, environment(spec, listener.Addr().String(), token)); err != nil {
		return nil, err
	}
	return p, nil
}

func compile(in profile.Input) (string, error) {
	text, err := profile.Compile(in)
	if err != nil {
		return "", &engine.UnavailableError{
			Cause: "Seatbelt cannot enforce a rule: " + err.Error(),
			Fix:   "write the rule in another way, or rename the file",
		}
	}
	return text, nil
}

// streams names what the command's descriptors are open on, so that it can
// open the same again as /dev/stderr or by the terminal's name.
func (sys system) streams(files []*os.File) (terminals, outputs []string) {
	for _, f := range files {
		if f == nil {
			continue
		}
		path := sys.pathOf(f.Fd())
		if path == "" || !sbpl.CanQuote(path) {
			continue
		}
		flags, flagsErr := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
		info, statErr := f.Stat()
		switch {
		case term.IsTerminal(int(f.Fd())):
			terminals = append(terminals, path)
		case flagsErr == nil && statErr == nil && info.Mode().IsRegular() && flags&unix.O_ACCMODE != unix.O_RDONLY:
			outputs = append(outputs, path)
		}
	}
	return terminals, outputs
}

func environment(spec engine.Spec, proxy, token string) []string {
	// mktemp, xcrun and Foundation ignore TMPDIR and ask confstr, which adds this suffix.
	env := engine.MergeEnv(spec.Env, append(spec.Network.Env(proxy, token), "DIRHELPER_USER_DIR_SUFFIX="+spec.Policy.MacOS.UserDirSuffix))
	for i, variable := range env {
		// A JVM would reach the proxy as ::ffff:127.0.0.1, which Seatbelt does
		// not take for localhost.
		if strings.HasPrefix(variable, "JAVA_TOOL_OPTIONS=") {
			env[i] += " -Djava.net.preferIPv4Stack=true"
		}
	}
	if spec.Policy.Network.LocalBinding.Value {
		return env
	}
	// The command has no servers of its own, so loopback is the host's, and the
	// proxy explains a refusal better than the system log does.
	return slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(strings.ToUpper(variable), "NO_PROXY=") })
}
