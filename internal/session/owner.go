//go:build linux || darwin

package session

import (
	"context"
	"crypto/subtle"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/greeting"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Owner is a session that this process runs.
type Owner struct {
	*sandbox.Lasting

	address
	post
	secret  greeting.Key
	agent   string // empty for a named session
	started time.Time
	served  chan struct{} // closed when the last caller has had its answer
	end     func()        // returns when the session has ended
	ended   chan struct{}

	mu       sync.Mutex
	callers  int
	lastUsed time.Time
	ending   bool

	recording sync.Mutex
	recorded  []string
}

// Own opens a session for an agent that this process serves. Where the state cannot
// be written the session works all the same, but no other process finds it.
func Own(dirs project.Dirs, agent string) *Owner {
	a, p, err := claimFor(dirs, agent)
	o := newOwner(a, agent)
	if err == nil {
		o.serve(p)
	}
	return o
}

func claimFor(dirs project.Dirs, agent string) (a address, p post, err error) {
	name := agent + "-" + strconv.Itoa(os.Getpid())
	if a, err = locate(dirs, name); err != nil {
		return a, p, err
	}
	unlock, err := a.folder.Lock()
	if err != nil {
		return a, p, err
	}
	defer unlock()
	others, _ := Names(dirs) // they are only swept
	for _, other := range others {
		address{dirs, a.folder, other}.sweep()
	}
	for n := 2; ; n++ {
		if p, err = a.claim(lease.TrySole); !errors.Is(err, lease.ErrHeld) {
			return a, p, err
		}
		a.name = name + "-" + strconv.Itoa(n)
	}
}

func newOwner(a address, agent string) *Owner {
	o := &Owner{Lasting: sandbox.NewLasting(), address: a, agent: agent, started: time.Now(), lastUsed: time.Now(), ended: make(chan struct{})}
	o.end = sync.OnceFunc(o.shutDown)
	return o
}

func (o *Owner) serve(p post) {
	o.post, o.served = p, make(chan struct{})
	_, err := p.key.ReadAt(o.secret[:], 0)
	go func() {
		defer close(o.served)
		remote.Accept(p.listener, func(conn *net.UnixConn) { o.receive(conn, err) })
	}()
}

// Close ends every process, and returns when the host has been tidied.
func (o *Owner) Close() {
	o.end()
	if o.served != nil {
		const forLastAnswers = 2 * time.Second
		select {
		case <-o.served:
		case <-time.After(forLastAnswers):
		}
	}
}

// shutDown ignores what it cannot remove, which the next owner takes over.
func (o *Owner) shutDown() {
	defer close(o.ended)
	o.mu.Lock()
	o.ending = true
	o.mu.Unlock()
	listed := o.listener != nil && o.key.Change(lease.Sole) == nil // or the files are another owner's by now
	if listed {
		_ = os.Remove(o.path(greeting.SocketSuffix))
	}
	if o.listener != nil {
		o.listener.Close()
	}
	if o.Lasting.Close(); listed {
		_ = o.writeRecord(nil)
		_ = os.Remove(o.path(greeting.KeySuffix))
	}
	o.key.Release()
}

// receive serves one caller, unless the owner has a fault to report.
func (o *Owner) receive(conn *net.UnixConn, fault error) {
	if !o.count(+1) {
		<-o.ended // so that the caller's next try starts a new session
		return
	}
	defer o.count(-1)
	v, err := o.admit(conn)
	if err = errors.Join(fault, err); err != nil {
		_, _ = io.WriteString(conn, string(greeting.Refusal)+err.Error()) // like each write here, it fails if the caller has gone
		return
	}
	welcome := func() { _, _ = conn.Write([]byte{greeting.Welcome}) }
	if v == greeting.Run {
		// Without a welcome the caller takes the ordinary way, which says what is wrong.
		remote.ServeOne(context.Background(), conn, func(ctx context.Context, r remote.Request) (remote.Process, error) {
			welcome()
			return o.run(ctx, r)
		})
		return
	}
	welcome()
	if v == greeting.Join {
		o.host(&remote.Conn[toCaller, toOwner]{UnixConn: conn})
		return
	}
	info := o.Info()
	if v == greeting.Stop {
		o.stop(info)
	}
	_ = json.NewEncoder(conn).Encode(info)
}

// count reports whether the session still takes callers.
func (o *Owner) count(change int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ending && change > 0 {
		return false
	}
	o.callers += change
	return true
}

func (o *Owner) admit(conn *net.UnixConn) (greeting.Verb, error) {
	const toGreet = time.Minute
	var g greeting.Message
	_ = conn.SetReadDeadline(time.Now().Add(toGreet)) // fails only once it is closed
	if err := binary.Read(conn, binary.LittleEndian, &g); err != nil {
		return 0, fmt.Errorf("was not greeted: %w", err)
	}
	_ = conn.SetReadDeadline(time.Time{})
	err := checkPeer(conn)
	if err == nil && subtle.ConstantTimeCompare(g.Key[:], o.secret[:]) != 1 {
		err = errors.New("this process cannot read its key")
	}
	if err != nil {
		return 0, fmt.Errorf("is open only to its user, from outside any sandbox, and %w", err)
	}
	own, err := greeting.Program()
	switch {
	case g.Verb == greeting.List, g.Verb == greeting.Stop:
		return g.Verb, nil
	case err != nil:
		return 0, fmt.Errorf("cannot read its own program: %w", err)
	case g.Program != own, g.Verb != greeting.Join && g.Verb != greeting.Run:
		return 0, fmt.Errorf("was started by another version of deadbolt\n  to fix it: deadbolt stop %s, which ends its processes; or use another name", o.name)
	}
	return g.Verb, nil
}

func (o *Owner) stop(was Info) {
	if o.agent == "" {
		o.end()
		return
	}
	if o.Stop(); len(was.Processes) > 0 {
		o.Tell("deadbolt stop has ended the " + report.Count(len(was.Processes), "process", "processes") + " that ran in this session")
	}
}

// Info describes the session.
func (o *Owner) Info() Info {
	info := Info{Name: o.name, Agent: o.agent, Owner: os.Getpid(), Started: o.started.Truncate(time.Second), Processes: []Process{}}
	for _, p := range o.Processes() {
		ports := []int{}
		for _, port := range p.Ports {
			ports = append(ports, int(port))
		}
		info.Processes = append(info.Processes, Process{p.PID, p.CommandLine, ports, p.Published && len(ports) > 0, p.Text, p.Background})
	}
	return info
}

func onDescriptor(conn *net.UnixConn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = use(int(fd)) })
	return errors.Join(err, failure)
}
