//go:build linux

package guard

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// tracedCalls leaves out execve. The Go runtime cannot run other goroutines, or
// collect garbage, for certain while it waits for the command's own.
func tracedCalls() []call {
	return []call{
		reads(unix.SYS_CHDIR, cwd(0)), looks(unix.SYS_NEWFSTATAT, at(0)), looks(unix.SYS_STATX, at(0)),
	}
}

// reads is a call that fails on a hidden path.
func reads(number uintptr, o operand) call {
	return call{number, nil, func(r *request) error { return r.trace(o, true) }}
}

// looks is a call that fails only below a hidden folder.
func looks(number uintptr, o operand) call {
	return call{number, nil, func(r *request) error { return r.trace(o, false) }}
}

// trace reports a read that the kernel is about to refuse.
func (r *request) trace(o operand, content bool) error {
	name, err := r.read(o)
	if err != nil || name.path == "" {
		return errKernel
	}
	path, ok := r.guess(name)
	if !ok {
		return errKernel
	}
	if v := r.rules.exact.Read(path); v.Cause == policy.CauseHidden {
		var st unix.Stat_t
		if err := unix.Lstat(path, &st); errors.Is(err, unix.EACCES) || err == nil && content {
			r.report(report.ForPath(report.KindRead, path, r.config.Home, v))
		}
	}
	return errKernel
}

// guess names a path that may lead through a hidden folder, where a real look-up
// stops. It is good for a report and for nothing else.
func (r *request) guess(n pathname) (path string, ok bool) {
	if strings.HasPrefix(n.path, "/") {
		return fspath.Real(n.path), true
	}
	start, err := r.hold(r.call.Locate(n.dir))
	if err == nil {
		path, err = r.pathOf(start)
	}
	return fspath.Real(path + "/" + n.path), err == nil
}
