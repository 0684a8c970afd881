//go:build linux

package linux

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// limits makes a test build behave as on a lesser host, such as
// "landlock=2,listener=off". Only the linker sets it: a variable in the
// environment would be a way to weaken a real sandbox.
var limits string

func limit(name string) string {
	for item := range strings.SplitSeq(limits, ",") {
		if value, ok := strings.CutPrefix(item, name+"="); ok {
			return value
		}
	}
	return ""
}

// probe returns the mechanisms that an engine can use here.
func probe(p *policy.Policy, name plan.Engine) (plan.Features, error) {
	if limit(string(name)) == "off" {
		return plan.Features{}, &refusal{name, unix.EPERM}
	}
	listener, err := canListen()
	if err != nil {
		return plan.Features{}, err
	}
	f := plan.Features{
		Engine: name, ABI: landlock.Probe(), Listener: listener && limit("listener") != "off",
		NestedUserNamespaces: p.Engine.NestedUserNamespaces.Value,
	}
	if most, err := strconv.Atoi(limit("landlock")); err == nil {
		f.ABI = min(f.ABI, landlock.ABI(most))
	}
	if f.ABI > 0 && whyNoLandlock(p.Files, unix.Statfs) != "" {
		f.ABI = 0
	}
	f.Guard = whyNoGuard(p, f) == ""
	if name == plan.LandlockOnly {
		f.NestedUserNamespaces = false
		return f, checkLandlockOnly(p, f)
	}
	f.Gateway = whyNoGateway(f) == ""
	f.Layers = name == plan.Namespaces && limit("layers") != "off"
	return f, nil
}

// canListen reports whether a seccomp listener is to be had. A process can be
// under one only, and WSL2's mirrored networking and some container runtimes
// have taken it.
func canListen() (bool, error) {
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err == nil && mode == 0 {
		return true, nil
	}
	result := make(chan error)
	go tryListener(result)
	switch err := <-result; {
	case err == nil:
		return true, nil
	case errors.Is(err, unix.EBUSY), isRefusing(err):
		return false, nil
	default:
		return false, fmt.Errorf("try a seccomp listener: %w", err)
	}
}

// tryListener uses up a thread, which keeps the filter until it ends.
func tryListener(result chan<- error) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// The main thread never ends. Holding it sends the next try elsewhere.
		defer runtime.UnlockOSThread()
		elsewhere := make(chan error)
		go tryListener(elsewhere)
		result <- <-elsewhere
		return
	}
	program, err := seccomp.Compile(nil)
	if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		result <- err
		return
	}
	fd, err := program.Listen()
	if err == nil {
		unix.Close(fd)
	}
	result <- err
}
