//go:build linux

package unixsock

import (
	"cmp"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

const (
	// lookEvery is how often a waiting call looks for a signal to its caller.
	lookEvery = 20 * time.Millisecond

	// restartWithin is how long a caller may take to come back for a result.
	restartWithin = time.Minute
)

// dial is one socket's connect to one name.
type dial struct {
	socket uint64 // its inode
	name   string
}

// interrupted has the result of each dial that its caller has left for a signal. Init's
// connect goes on, so a second one for the restarted call would fail with EISCONN.
var interrupted sync.Map // from a dial to a chan error

// connectFor connects the caller's socket to the address that stands for name, and then calls done.
func connectFor(c *notify.Call, name string, to address, done func()) notify.Reply {
	socket, err := c.Dup(c.Int(0))
	if err != nil {
		done()
		return notify.Fail(err)
	}
	// While init holds the socket, the caller's close does not end it.
	release := func() {
		unix.Close(socket)
		done()
	}
	// If another thread makes it block after all, the command stalls only itself.
	if flags, err := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0); err == nil && flags&unix.O_NONBLOCK != 0 && c.Valid() {
		defer release()
		return notify.Fail(connectTo(socket, to))
	}
	return notify.Later(func(c *notify.Call) notify.Reply {
		var st unix.Stat_t
		if err := cmp.Or(c.Interrupted(), unix.Fstat(socket, &st)); err != nil {
			release()
			return notify.Fail(err)
		}
		d := dial{st.Ino, name}
		if earlier, restarted := interrupted.LoadAndDelete(d); restarted {
			release()
			return d.await(c, earlier.(chan error))
		}
		result := make(chan error, 1)
		go func() {
			err := connectTo(socket, to)
			release()
			result <- err
		}()
		return d.await(c, result)
	})
}

func (d dial) await(c *notify.Call, result chan error) notify.Reply {
	for {
		select {
		case err := <-result:
			return notify.Fail(err)
		case <-time.After(lookEvery):
			if err := c.Interrupted(); err != nil {
				interrupted.Store(d, result)
				time.AfterFunc(restartWithin, func() { interrupted.CompareAndDelete(d, result) })
				return notify.Fail(err)
			}
		}
	}
}
