//go:build linux

package guard

import (
	"hash/fnv"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

const (
	// turn is how often a guard that shares the tree looks for one that wants it alone.
	turn = 2 * time.Millisecond

	// longestTurn takes its place during a slow call, which keeps the tree in any case.
	longestTurn = 16 * turn

	// The bytes of the shared file that are locked: one range to queue at, one for
	// the tree itself, and one byte that says the file is in use.
	spanBits   = 60
	queueStart = 0
	treeStart  = 1 << spanBits
	inUseByte  = 2 << spanBits
)

// treeLock is a reader-writer lock for all the guards of one user whose folders
// overlap, as those of two runs in one project do.
//
// Between processes it is a lock on a range of the shared file. A guard keeps its
// shared hold while calls keep coming and nobody waits, so a call costs no more.
type treeLock struct {
	file         *os.File // nil for a guard that is alone
	start, count int64    // its folders' part of a range

	entered func() // runs alone, whenever another guard may have changed the tree
	stale   func() bool
	stuck   func()

	local  sync.RWMutex
	shared bool // it has the shared hold; guarded by local
	timed  bool // reconsider is due; likewise
	used   atomic.Bool
}

// spanOf gives the folders a range of numbers, such that a folder's range holds
// the range of every folder below it. Unrelated folders rarely meet, which only
// makes them take turns.
func spanOf(folders []string) (start, count int64) {
	const bitsPerName = 10
	count = 1 << spanBits
	if len(folders) == 0 {
		return 0, count
	}
	top := fold(folders[0])
	for _, folder := range folders {
		for !policy.Within(fold(folder), top) {
			top = policy.Parent(top)
		}
	}
	for name := range strings.SplitSeq(top, "/") {
		if name != "" && count > 1 {
			h := fnv.New32a()
			_, _ = h.Write([]byte(name))
			count >>= bitsPerName
			start += int64(h.Sum32()%(1<<bitsPerName)) * count
		}
	}
	return start, count
}

// Lock holds the tree alone.
func (t *treeLock) Lock() {
	t.local.Lock()
	t.leave()
	t.enter(unix.F_WRLCK)
}

func (t *treeLock) Unlock() {
	t.set(treeStart, unix.F_UNLCK)
	t.local.Unlock()
}

// RLocker returns the side that holds the tree shared.
func (t *treeLock) RLocker() sync.Locker { return (*sharedTree)(t) }

type sharedTree treeLock

func (s *sharedTree) Lock() {
	t := (*treeLock)(s)
	for t.local.RLock(); !t.shared; t.local.RLock() {
		t.local.RUnlock()
		t.local.Lock()
		if !t.shared {
			t.enter(unix.F_RDLCK)
			t.shared = true
		}
		if !t.timed {
			t.timed = true
			t.reconsiderAfter(turn)
		}
		t.used.Store(true)
		t.local.Unlock()
	}
	t.used.Store(true)
}

func (s *sharedTree) Unlock() { s.local.RUnlock() }

// enter goes through the queue, since the kernel would let those who share the
// tree keep one who wants it alone waiting for ever.
func (t *treeLock) enter(kind int16) {
	t.set(queueStart, unix.F_WRLCK)
	t.set(treeStart, kind)
	t.set(queueStart, unix.F_UNLCK)
	t.entered()
}

func (t *treeLock) leave() {
	if t.shared {
		t.set(treeStart, unix.F_UNLCK)
		t.shared = false
	}
}

// reconsider gives up the shared hold unless it is in use and in nobody's way.
// A call that is slow must not hold up the others for nothing.
func (t *treeLock) reconsider(after time.Duration) {
	used, next := t.used.Swap(false), turn
	if !used {
		next = min(2*after, longestTurn)
	}
	if t.awaited() {
		t.local.Lock()
	} else if stillNeeded := used && !t.stale(); stillNeeded || !t.local.TryLock() {
		t.reconsiderAfter(next)
		return
	}
	t.leave()
	t.timed = false
	t.local.Unlock()
}

func (t *treeLock) reconsiderAfter(delay time.Duration) {
	time.AfterFunc(delay, func() { t.reconsider(delay) })
}

func (t *treeLock) awaited() bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: queueStart + t.start, Len: t.count}
	return t.file != nil && (unix.FcntlFlock(t.file.Fd(), unix.F_OFD_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK)
}

// set does not return without the lock: no call may be served then.
func (t *treeLock) set(base int64, kind int16) {
	lock := unix.Flock_t{Type: kind, Start: base + t.start, Len: t.count}
	if t.file == nil || unix.FcntlFlock(t.file.Fd(), unix.F_OFD_SETLK, &lock) == nil {
		return
	}
	defer time.AfterFunc(10*time.Second, t.stuck).Stop()
	for unix.FcntlFlock(t.file.Fd(), unix.F_OFD_SETLKW, &lock) != nil {
		time.Sleep(turn)
	}
}
