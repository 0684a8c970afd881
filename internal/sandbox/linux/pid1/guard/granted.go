//go:build linux

package guard

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// isGranted reports whether e is a granted path itself. That is a mount point in
// a read-only folder, which only the supervisor can remove or make again.
func (r *request) isGranted(e entry) bool {
	if _, isRoot := r.rules.roots[e.path]; !isRoot || r.config.Reshape == nil {
		return false
	}
	above, _ := r.rules.root(policy.Parent(e.path))
	return above == "" && r.config.Files.Removable(e.path)
}

// isMissingOrPlaceholder looks for the placeholders' mark. The supervisor makes sure.
func (e entry) isMissingOrPlaceholder() bool {
	var st unix.Stat_t
	err := unix.Fstatat(e.dir, e.name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return err != nil || st.Mode&(unix.S_ISVTX|0o022) == unix.S_ISVTX
}

func (r *request) removeGranted(e entry, flags int) error {
	kind, err := e.kind()
	switch folder := kind == unix.S_IFDIR; {
	case err != nil:
		return err
	case folder && flags == 0:
		return unix.EISDIR
	case !folder && (flags != 0 || e.slash):
		return unix.ENOTDIR
	}
	return r.record((*pack.Recorder).Remove, e, func() error {
		return r.act(func() error { return r.config.Reshape(r.call.TID, e.path, 0) })
	})
}

// remakeGranted makes an empty file or folder where a granted one has been removed,
// or is only a placeholder.
func (r *request) remakeGranted(e entry, mode uint32) error {
	mask, err := r.call.Umask()
	if err != nil {
		return err
	}
	err = r.record((*pack.Recorder).Create, e, func() error {
		return r.act(func() error { return r.config.Reshape(r.call.TID, e.path, mode&^uint32(mask)) })
	})
	if errors.Is(err, unix.EBUSY) {
		d := report.ForPath(report.KindWrite, e.path, r.config.Home, policy.Verdict{Cause: policy.CauseOutside})
		d.Rule, d.Remedy = "it would take a new entry in its folder, which is "+d.Rule, r.grantFor(e, 0)
		r.report(d)
	}
	return err
}

// accessCall stops the question whether a path is writable.
func accessCall(number uintptr, o operand, trace bool) call {
	c := call{number, nil, func(r *request) error { return r.access(o) }}
	if !trace {
		c.when = []seccomp.Cond{seccomp.Equal(o.pathArg+1, unix.W_OK)}
	}
	return c
}

// access answers for the project's parent as the host would. Scaffolding tools
// such as create-next-app ask that before they fill the project, and write
// nothing there.
func (r *request) access(o operand) error {
	if name, err := r.read(o); err == nil && name.path != "" && r.call.Int(o.pathArg+1) == unix.W_OK {
		path, ok := r.guess(name)
		holdsProject := func(rule policy.PathRule) bool {
			return rule.Role == policy.RoleProject && policy.Parent(rule.Base) == path
		}
		// The kernel looks at the mount last, once the folder's mode has passed.
		if ok && slices.ContainsFunc(r.config.Files.AllowWrite, holdsProject) && errors.Is(unix.Access(path, unix.W_OK), unix.EROFS) {
			r.reply = notify.Return(0)
			return nil
		}
	}
	if r.config.Trace {
		return r.trace(o, true)
	}
	return errKernel
}
