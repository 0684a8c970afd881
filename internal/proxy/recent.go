package proxy

import (
	"net/netip"
	"sync"
	"time"
)

const (
	recentTime = time.Second
	maxRecent  = 256
)

// recentNames lets a burst of connections share one look-up. It holds only what
// the resolver said: the addresses are checked anew for each connection.
type recentNames struct {
	mu      sync.Mutex
	answers map[string]recentAnswer
}

type recentAnswer struct {
	addrs []netip.Addr
	at    time.Time
}

func (r *recentNames) get(name string) []netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	if answer, ok := r.answers[name]; ok && time.Since(answer.at) < recentTime {
		return answer.addrs
	}
	return nil
}

func (r *recentNames) put(name string, addrs []netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answers == nil || len(r.answers) == maxRecent {
		r.answers = map[string]recentAnswer{}
	}
	r.answers[name] = recentAnswer{addrs, time.Now()}
}
