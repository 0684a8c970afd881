//go:build linux

package unixsock

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// datagramMode spares most commands the cost of having init send for them.
// Only a Unix datagram socket can send to a socket file, so until the sandbox
// has one, every send may continue in the kernel.
type datagramMode struct {
	mu        sync.Mutex
	on        bool
	continued map[int]bool // threads whose last send was let continue
}

// mayContinue notes that a thread is sending, and says whether it may do so itself.
func (m *datagramMode) mayContinue(thread int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.on {
		delete(m.continued, thread)
		return false
	}
	if m.continued == nil {
		m.continued = map[int]bool{}
	}
	m.continued[thread] = true
	return true
}

// pending switches the mode on, forgets the given threads, and returns the rest.
func (m *datagramMode) pending(past ...int) []int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.on = true
	for _, thread := range past {
		delete(m.continued, thread)
	}
	return slices.Collect(maps.Keys(m.continued))
}

// admitDatagrams lets a datagram socket be made once no send that was let
// continue can still pick it up in place of the descriptor that it named.
func (b *Broker) admitDatagrams(c *notify.Call) notify.Reply {
	if len(b.datagrams.pending(c.TID)) == 0 {
		return notify.Continue()
	}
	return notify.Later(func(c *notify.Call) notify.Reply {
		const patience = 5 * time.Second
		firstSeen := map[int]int{}
		for start := time.Now(); time.Since(start) < patience; time.Sleep(time.Millisecond) {
			past := slices.DeleteFunc(b.datagrams.pending(), func(thread int) bool { return !pastSend(thread, firstSeen) })
			if len(b.datagrams.pending(past...)) == 0 {
				return notify.Continue()
			}
			if err := c.Interrupted(); err != nil {
				return notify.Fail(err)
			}
		}
		return notify.Fail(unix.ENOBUFS)
	})
}

// pastSend reports whether a thread has certainly looked up the descriptor of
// its last send: it has gone, waits for something else, or has since used far
// more processor time than the way to that look-up takes.
func pastSend(thread int, firstSeen map[int]int) bool {
	dir := "/proc/" + strconv.Itoa(thread)
	stat, err := os.ReadFile(dir + "/stat")
	if err != nil {
		return os.IsNotExist(err)
	}
	const state, userTime, systemTime, enoughTicks = 0, 11, 12, 3
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= systemTime {
		return false
	}
	user, _ := strconv.Atoi(fields[userTime])
	system, _ := strconv.Atoi(fields[systemTime])
	if _, ok := firstSeen[thread]; !ok {
		firstSeen[thread] = user + system
	}
	if fields[state] == "Z" || user+system-firstSeen[thread] >= enoughTicks {
		return true
	}
	blocked, _ := os.ReadFile(dir + "/syscall") // "running", or the number of the call it waits in
	first, _, _ := strings.Cut(string(blocked), " ")
	call, err := strconv.Atoi(first)
	return err == nil && call != unix.SYS_SENDTO && call != unix.SYS_SENDMSG && call != unix.SYS_SENDMMSG
}
