//go:build darwin || linux

package macos

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/profile"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

var errNoCommand = errors.New("no command to run")

func (sys system) start(spec engine.Spec) (engine.Process, error) {
	if len(spec.Args) == 0 {
		return nil, errNoCommand
	}
	if err := sys.finalise(&spec); err != nil {
		return nil, err
	}
	p, err := sys.prepare(spec, func(int) *engine.Spec { return &spec })
	if err != nil {
		return nil, err
	}
	if spec.Journal != nil {
		spec.Journal(false)
	}
	if err := p.launch(spec.Files, request{Args: spec.Args, Env: p.environment(&spec), Dir: spec.Dir}); err != nil {
		p.release()
		return nil, err
	}
	go sys.bound(spec.Resources, p.each, p.done, func(why string) {
		spec.Notice(why)
		_ = p.Kill() // Wait tries again, and reports it
	})
	return p, nil
}

// finalise gives the spec the policy that a profile is to enforce.
func (sys system) finalise(spec *engine.Spec) error {
	if err := sys.check(spec.Policy); err != nil {
		return err
	}
	spec.Policy = spec.Final(policy.Seatbelt())
	return spec.SetUpCaches()
}

// answerable returns the command that answers for a process, or nil. The process may
// have ended, or be zero for one that is not known.
type answerable func(pid int) *engine.Spec

// prepare makes the profile, and starts all that runs outside the sandbox.
func (sys system) prepare(spec engine.Spec, commandOf answerable) (_ *process, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find the running program: %w", err)
	}
	p := &process{
		members: members{sys, "deadbolt." + rand.Text()},
		job:     spec.Job, notice: spec.Notice, self: fspath.Real(self), token: rand.Text(),
	}
	if p.listener, err = net.Listen("tcp4", "127.0.0.1:0"); err != nil {
		return nil, fmt.Errorf("listen for the proxy: %w", err)
	}
	defer func() {
		if err != nil {
			p.release()
		}
	}()
	in := profile.Input{Policy: profile.Adapt(spec.Policy), Tag: p.tag, ProxyPort: addressOf(p.listener.Addr()).Port(), Self: p.self}
	in.Terminals, in.Outputs = sys.streams(spec.Files)
	if p.profile, err = compile(in); err != nil {
		return nil, err
	}
	p.grants.prepare(spec.Policy.Files, spec.Notice)
	if p.watcher, err = startWatcher(p.self, p.tag); err != nil {
		return nil, err
	}
	e := newExplainer(in.Policy, spec)
	p.log = sys.startLog(p.watcher.group(), p.tag, func(v violation) { e.report(v, commandOf(v.pid)) })
	go p.serveProxy(commandOf)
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
