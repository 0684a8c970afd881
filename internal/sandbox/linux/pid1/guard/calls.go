//go:build linux

package guard

import (
	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
)

const (
	writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
	execBits   = 0o111
)

// call is a system call that the guard stops.
type call struct {
	number uintptr
	when   []seccomp.Cond
	handle handler
}

// operand says which arguments of a call hold a path and its starting folder.
type operand struct{ dirArg, pathArg int }

// at is the pair of arguments of an *at call that starts at arg.
func at(arg int) operand { return operand{arg, arg + 1} }

// cwd is a path in arg that starts at the working directory.
func cwd(arg int) operand { return operand{-1, arg} }

// Rules returns the guard's part of the command's filter.
func (g *Guard) Rules() []seccomp.Rule {
	rules := []seccomp.Rule{{
		Call: unix.SYS_LANDLOCK_CREATE_RULESET, Action: seccomp.Errno(unix.EOPNOTSUPP),
		Why: "a domain made inside would not bind the guard, so the program would believe in limits it does not have",
	}}
	if g.config.NoMounts {
		rules = append(rules, attributeRefusals()...)
	}
	for _, c := range g.calls() {
		rules = append(rules, seccomp.Rule{Call: c.number, When: c.when, Action: seccomp.Notify, Why: "the guard judges the path"})
	}
	return rules
}

// writes is the condition under which an open with its flags in arg stops.
func writes(arg int, trace bool) []seccomp.Cond {
	if trace {
		return nil
	}
	return []seccomp.Cond{seccomp.AnyBit(arg, writeFlags)}
}

func (g *Guard) calls() []call {
	// Archivers call fchmod for every file, and only these bits bring a hook to life.
	trace, modes := g.config.Trace, []seccomp.Cond{seccomp.AnyBit(1, execBits)}
	if g.config.NoMounts || g.config.Recorder != nil {
		modes = nil
	}
	list := []call{
		{unix.SYS_OPENAT, writes(2, trace), func(r *request) error { return r.openPlain(at(0), r.call.Int(2), r.call.Args[3]) }},
		// Its flags are in memory, where the filter cannot see them.
		{unix.SYS_OPENAT2, nil, (*request).openat2},
		{unix.SYS_MKDIRAT, nil, func(r *request) error { return r.mkdir(at(0), r.call.Args[2]) }},
		{unix.SYS_MKNODAT, nil, func(r *request) error { return r.mknod(at(0), r.call.Args[2], r.call.Int(3)) }},
		{unix.SYS_SYMLINKAT, nil, func(r *request) error { return r.symlink(at(1)) }},
		{unix.SYS_LINKAT, nil, func(r *request) error { return r.link(at(0), at(2), r.call.Int(4)) }},
		{unix.SYS_UNLINKAT, nil, func(r *request) error { return r.unlink(at(0), r.call.Int(2)) }},
		{unix.SYS_RENAMEAT, nil, func(r *request) error { return r.rename(at(0), at(2), 0) }},
		{unix.SYS_RENAMEAT2, nil, func(r *request) error { return r.rename(at(0), at(2), uint(uint32(r.call.Args[4]))) }},
		// ftruncate needs a descriptor that was opened for writing, and so judged.
		{unix.SYS_TRUNCATE, nil, (*request).truncate},
		{unix.SYS_FCHMODAT, nil, func(r *request) error { return r.chmod(subject{at(0), 0}, 2) }},
		{unix.SYS_FCHMODAT2, nil, func(r *request) error { return r.chmod(subject{at(0), r.call.Int(3)}, 2) }},
		{unix.SYS_FCHMOD, modes, (*request).fchmod},
		accessCall(unix.SYS_FACCESSAT, at(0), trace), accessCall(unix.SYS_FACCESSAT2, at(0), trace),
	}
	list = append(list, oldCalls(trace)...)
	if trace {
		list = append(list, tracedCalls()...)
	}
	if g.config.NoMounts {
		list = append(list, attributeCalls()...)
	}
	return list
}
