//go:build linux

package pid1

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// A daemon leaves its parent, group and session behind, so none of them says which
// command it came from. A resource limit does: see proctree.Tag.

// tagChildren gives the tag to the processes that init starts until restore.
func tagChildren(id protocol.CommandID) (restore func(), err error) {
	var own unix.Rlimit
	if err = unix.Prlimit(0, proctree.TagLimit, nil, &own); err == nil {
		err = unix.Prlimit(0, proctree.TagLimit, &unix.Rlimit{Cur: uint64(id), Max: own.Max}, nil)
	}
	return func() { _ = unix.Prlimit(0, proctree.TagLimit, &own, nil) }, os.NewSyscallError("set the limit on file locks", err)
}

func tagRefusals() []seccomp.Rule {
	const why = "the limit says which command a process belongs to"
	upperHalf := seccomp.NotEqual(2, 0)
	upperHalf.High = true
	return []seccomp.Rule{
		refuse(unix.SYS_SETRLIMIT, unix.EPERM, why, seccomp.Equal(0, proctree.TagLimit)),
		refuse(unix.SYS_PRLIMIT64, unix.EPERM, why, seccomp.Equal(1, proctree.TagLimit), seccomp.NotEqual(2, 0)),
		refuse(unix.SYS_PRLIMIT64, unix.EPERM, why, seccomp.Equal(1, proctree.TagLimit), upperHalf),
	}
}

// commandOf returns the command that a thread belongs to. For one that has gone,
// and for zero, it is the latest.
func (s *sandbox) commandOf(tid int) *command {
	var tag uint64
	if s.plan.Lasting && tid > 0 {
		tag = proctree.Tag(tid)
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if c := s.commands[protocol.CommandID(tag)]; c != nil {
		return c
	}
	return s.latest
}

// members lists each command's processes. It misses no command that has any: each
// descends from a child of init with the same tag, which stays until it is reaped.
func (s *sandbox) members() map[protocol.CommandID][]int {
	all, err := proctree.Descendants(os.Getpid())
	if err != nil {
		s.fail(err)
	}
	members := map[protocol.CommandID][]int{}
	for _, t := range all {
		id := s.commandOf(t.ID).ID
		members[id] = append(members[id], t.ID)
	}
	return members
}
