//go:build linux

package spawn

import "sync/atomic"

// ahead holds an init that was started before anything was known about its run.
// That is safe because init does nothing of consequence without a plan. Only
// the deadbolt command uses this, for its one run.
var ahead atomic.Pointer[chan *Child]

// Ahead begins to start the init that the next call of Namespaces returns.
func Ahead() {
	started := make(chan *Child, 1)
	ahead.Store(&started)
	go func() {
		child, _ := startNamespaces() // Namespaces then tries again, and reports why not
		started <- child
	}()
}

func takeAhead() *Child {
	if started := ahead.Swap(nil); started != nil {
		return <-*started
	}
	return nil
}

// Discard ends the init that was started ahead, if no run has taken it.
func Discard() {
	if child := takeAhead(); child != nil {
		child.discard()
	}
}
