//go:build linux

package guard

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// Config is what the guard enforces. Its paths have their links resolved.
type Config struct {
	Files   policy.Files
	Network policy.Network // approved hosts may receive pushes
	Home    string

	Guarded []string // writable folders in which the command has no rights of its own
	Native  []string // those in which it has

	// Shared comes from OpenShared. It is nil only where no other guard can run.
	Shared *os.File

	Trace    bool // report blocked reads
	Chroots  bool // the command may make user namespaces, and so change its root
	NoMounts bool // nothing is mounted read-only, so every change of attributes is judged

	// These get the thread that is concerned, or zero. They are safe for concurrent
	// use, and drop repeats.
	Deny   func(tid int, d report.Denial)
	Notice func(tid int, text string)

	// Reshape has a granted path removed or, if mode is not zero, made again.
	Reshape func(tid int, path string, mode uint32) error

	// Recorder returns the recorder of the command that a thread belongs to, or
	// nil. It is nil itself if no command is recorded.
	Recorder func(tid int) *pack.Recorder

	// Supervisor holds changes to protected names. Without it they are refused.
	Supervisor *Supervisor
}

// Guard answers the calls that Rules stops.
type Guard struct {
	config Config

	prepared sync.Once
	used     atomic.Bool
	rules    *rules
	ownFDs   int // /proc/self/fd

	// tree is held shared by a call from its first look at a path to its last
	// action. That is enough while no rename changes what the rules say about a
	// folder's contents, and no folder becomes a git folder. A call that may do
	// either, or that depends on what kind of thing has a name, holds it alone.
	// The guards of the project's other runs take part in it.
	tree treeLock
	refs references

	recent   recent
	umask    umask
	writing  writing
	original map[string]configHistory // by path; guarded by tree
	ways     []string                 // protected folders that the command was let make; guarded by tree
}

// New returns a guard. It does no work until the first call arrives.
func New(c Config) *Guard {
	g := &Guard{config: c}
	g.refs.ledger.file, g.refs.started = c.Shared, time.Now()
	g.tree.file, g.tree.entered, g.tree.stale = c.Shared, g.catchUp, g.refs.stale
	g.tree.start, g.tree.count = spanOf(c.Guarded)
	g.tree.stuck = func() {
		c.Notice(0, "writes are waiting for another run in this project; if that is suspended, resume it")
	}
	return g
}

func (g *Guard) prepare() {
	g.used.Store(true)
	g.rules = newRules(g.config)
	// Without it no path can be named, and so none is found writable.
	g.ownFDs, _ = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0)
}

// Register makes the server hand the guard its calls.
func (g *Guard) Register(s *notify.Server) {
	g.readKnownConfigs()
	for _, c := range g.calls() {
		s.Handle(c.number, func(call *notify.Call) notify.Reply { return g.serve(call, c.handle) })
	}
}

// Finish judges what the command left unfinished. Call it once no process is left.
func (g *Guard) Finish() {
	if !g.used.Load() {
		return
	}
	g.tree.Lock()
	defer g.tree.Unlock()
	g.settleAll()
	for _, dir := range slices.Backward(g.ways) {
		_ = unix.Rmdir(dir) // it stays if it was put to use
	}
}

var (
	// errAlone asks for the call to be served again, with the tree held alone.
	errAlone = errors.New("needs the tree to itself")

	// errKernel leaves the call to the kernel, and so to the caller's own rights.
	errKernel = errors.New("left to the kernel")
)

// request is one attempt to serve a call.
type request struct {
	*Guard
	call  *notify.Call
	alone bool
	reply notify.Reply // the answer if the handler returns nil

	// uses is S_IFREG or S_IFDIR if a grant of the path itself would serve the call,
	// and zero if it needs the folder around it.
	uses uint32

	// makes is the same for a call that such a grant serves only if nothing follows it.
	makes uint32

	// removes marks a call that only takes a name away, for which a grant of that path is enough.
	removes bool

	linkTarget string // of a symlink

	newMode *uint32 // of a chmod

	held     []int           // closed when the attempt ends
	borrowed []*recentFolder // put back then
}

type handler func(*request) error

func (g *Guard) serve(call *notify.Call, handle handler) notify.Reply {
	g.prepared.Do(g.prepare)
	g.Settle()
	r := &request{Guard: g, call: call, held: make([]int, 0, 4)}
	err := r.attempt(g.tree.RLocker(), handle)
	if errors.Is(err, errAlone) {
		r.alone = true
		err = r.attempt(&g.tree, handle)
	}
	for tries := 0; errors.Is(err, errLeased) && tries < 100; tries++ {
		time.Sleep(leaseCheck * time.Millisecond / 2)
		r.alone = true
		err = r.attempt(&g.tree, handle)
	}
	switch {
	case err == nil:
		return r.reply
	case errors.Is(err, errKernel):
		return notify.Continue()
	}
	return notify.Fail(err)
}

func (r *request) attempt(lock sync.Locker, handle handler) error {
	lock.Lock()
	defer lock.Unlock()
	defer r.release()
	return handle(r)
}

// hold keeps a descriptor that was just opened until the attempt ends.
func (r *request) hold(fd int, err error) (int, error) {
	if err == nil {
		r.held = append(r.held, fd)
	}
	return fd, err
}

func (r *request) release() {
	for _, fd := range r.held {
		_ = unix.Close(fd)
	}
	for _, f := range r.borrowed {
		r.recent.put(f)
	}
	r.held, r.borrowed = r.held[:0], r.borrowed[:0]
}

// exclusive returns errAlone unless the request already holds the tree alone.
func (r *request) exclusive() error {
	if r.alone {
		return nil
	}
	return errAlone
}

// act makes a change for a caller that still waits for it.
func (r *request) act(change func() error) error {
	if !r.call.Valid() {
		return unix.ESRCH
	}
	return posix.Restarting(change)
}

// create is act under the caller's umask.
func (r *request) create(change func() error) error {
	mask, err := r.call.Umask()
	if err != nil {
		return err
	}
	return r.act(func() error { return r.umask.with(mask, change) })
}

// umask shares the process's umask among the workers. Masking the mode by hand
// would be wrong in a folder with a default ACL, where the umask does not count.
type umask struct {
	mu    sync.RWMutex
	value int
	set   bool
}

func (u *umask) with(mask int, change func() error) error {
	u.mu.RLock()
	if u.set && u.value == mask {
		defer u.mu.RUnlock()
		return change()
	}
	u.mu.RUnlock()
	u.mu.Lock()
	defer u.mu.Unlock()
	unix.Umask(mask)
	u.value, u.set = mask, true
	return change()
}
