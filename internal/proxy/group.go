package proxy

import (
	"sync"
	"time"
)

// group counts work in progress. Unlike a sync.WaitGroup it may be joined
// during a wait, and the wait has a limit.
type group struct {
	mu    sync.Mutex
	count int
	idle  chan struct{} // made by a waiter, closed when count reaches zero
}

// join adds a member. leave may be called more than once.
func (g *group) join() (leave func()) {
	g.mu.Lock()
	g.count++
	g.mu.Unlock()
	left := false
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if left {
			return
		}
		left = true
		if g.count--; g.count == 0 && g.idle != nil {
			close(g.idle)
			g.idle = nil
		}
	}
}

func (g *group) wait(limit time.Duration) {
	g.mu.Lock()
	if g.count > 0 && g.idle == nil {
		g.idle = make(chan struct{})
	}
	idle := g.idle
	g.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(limit):
	}
}
