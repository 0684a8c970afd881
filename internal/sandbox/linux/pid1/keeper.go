//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// A Landlock domain cannot be widened, so rules that change need a new sandbox. The
// keeper is PID 1 of the namespaces that a session's sandboxes share: processes,
// network and IPC. It makes each one's mounts and starts its init. It keeps its
// capabilities for that, and so handles nothing that a command has chosen.

// sharedMemory is where the keeper has the session's /dev/shm. The folder exists on
// every host, and no rule can name anything in it.
const sharedMemory = "/dev/pts"

// view is the thread that owns one sandbox's mount namespace.
type view struct {
	id   int
	init int // its process ID
	work chan func(*scratch)
}

// keep returns only if something went wrong.
func (s *sandbox) keep(firstPID int) error {
	if _, err := unix.Setsid(); err != nil {
		return os.NewSyscallError("setsid", err)
	}
	if err := shield(true); err != nil {
		return err
	}
	startPIDsAt(firstPID)
	if err := unix.Mount("deadbolt", sharedMemory, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"); err != nil {
		return fmt.Errorf("mount the session's shared memory: %w", err)
	}
	orders, views := make(chan received), map[int]*view{}
	go s.listen(orders)
	for {
		var err error
		select {
		case <-s.childChanged:
			if err := reapInits(views); err != nil {
				return err
			}
			continue
		case order := <-orders:
			switch {
			case order.Spawn != nil && len(order.fds) == 1:
				err = spawnInit(views, order.Spawn, order.fds[0])
			case order.Cover != nil && views[order.Cover.ID] != nil:
				err = views[order.Cover.ID].cover(order.Cover)
			default:
				err = errors.New("that sandbox has ended")
			}
			closeAll(order.fds)
		}
		s.send(protocol.Event{Done: &protocol.Done{Failed: failure(err)}})
	}
}

// reapInits returns an error if an init has died, since its processes are unwatched now.
func reapInits(views map[int]*view) error {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WALL|unix.WNOHANG, nil) // it does not wait, so nothing interrupts it
		if pid <= 0 {
			return nil
		}
		for id, v := range views {
			if v.init != pid {
				continue
			}
			if !status.Exited() || status.ExitStatus() > aborted {
				return errors.New("the init process of one of its sandboxes was killed")
			}
			close(v.work)
			delete(views, id)
		}
	}
}

func spawnInit(views map[int]*view, planned *protocol.View, control int) error {
	// Each view takes a thread with it when it ends.
	if err := reserveThreads(); err != nil {
		return err
	}
	v, started := &view{id: planned.ID, work: make(chan func(*scratch))}, make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the namespace ends with the thread
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			started <- os.NewSyscallError("unshare", err)
			return
		}
		scratch, err := buildTree(planned.Tree, sharedMemory)
		if err == nil {
			defer scratch.close()
			l := spawn.Init()
			v.init, err = syscall.ForkExec(l.Path, l.Args, &syscall.ProcAttr{Dir: "/", Files: []uintptr{0, 1, 2, uintptr(control)}})
		}
		if started <- err; err == nil {
			for f := range v.work {
				f(scratch)
			}
		}
	}()
	err := <-started
	if err == nil {
		views[v.id] = v
	}
	return err
}

// cover mounts over what the host has made or replaced since the sandbox was built.
func (v *view) cover(more *protocol.View) error {
	done := make(chan error)
	v.work <- func(scratch *scratch) {
		defer unix.Umask(unix.Umask(0))
		if err := scratch.overlays.refresh(); err != nil {
			done <- err
			return
		}
		for _, m := range more.Tree.Mounts {
			if err := mount(m, -1, scratch); err != nil && !errors.Is(err, unix.ENOENT) {
				done <- fmt.Errorf("mount %s as %s: %w", m.Path, m.Kind, err)
				return
			}
		}
		done <- nil
	}
	return <-done
}
