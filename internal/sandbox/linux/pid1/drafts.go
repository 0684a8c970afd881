//go:build linux

package pid1

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/base/drafts"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/guard"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// draftsSupervisor returns nil if the supervisor holds no changes.
func (s *sandbox) draftsSupervisor() *guard.Supervisor {
	fd := s.shared(protocol.Drafts)
	if fd < 0 {
		return nil
	}
	return &guard.Supervisor{Conn: drafts.Conn(fd), CommandOf: func(tid int) uint64 { return uint64(s.commandOf(tid).ID) }}
}
