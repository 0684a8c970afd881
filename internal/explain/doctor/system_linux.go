package doctor

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
)

func system() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // cannot fail
	text := fmt.Sprintf("Linux %s on %s, ", unix.ByteSliceToString(name.Release[:]), runtime.GOARCH)
	if abi := landlock.Probe(); abi > 0 {
		return text + fmt.Sprintf("Landlock ABI %d", abi)
	}
	return text + "no Landlock"
}

// probeKernel makes a call in a form that does nothing even where it is allowed:
// on a descriptor that is no terminal, or from a process with several threads.
// Only the filter answers EPERM to those.
func probeKernel(action string) error {
	var err error
	switch action {
	case "inject":
		err = unix.IoctlSetPointerInt(1, unix.TIOCSTI, 0)
	case "unshare":
		err = unix.Unshare(unix.CLONE_NEWUSER)
	default:
		return fmt.Errorf("no probe %q", action)
	}
	if errors.Is(err, unix.EPERM) {
		return err
	}
	return nil
}
