//go:build linux

package notify

import (
	"testing"

	"golang.org/x/sys/unix"
)

// The kernel refuses a second answer, and init would end the sandbox for that.
func TestRestartIsAnsweredOnce(t *testing.T) {
	answers := 0
	server := &Server{listener: -1, restarts: new(restarts), fail: func(error) { answers++ }} // each answer fails
	id := identity{number: unix.SYS_CONNECT}
	arrive := func(n uint64) *Call {
		c := &Call{Number: id.number, TID: 1, id: n, server: server}
		server.restarts.begin(c, id, nil)
		return c
	}
	arrive(1).answer(Return(0))
	// Two workers each have a restart, and the first has been left for the second.
	first, second := arrive(2), arrive(3)
	first.answer(Return(0))
	second.answer(Return(0))
	if answers != 2 {
		t.Errorf("%d answers, want one for the call and one for its last restart", answers)
	}
}
