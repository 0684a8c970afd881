//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// closeInherited makes sure that no descriptor of init survives an exec.
func closeInherited() error {
	return os.NewSyscallError("close_range", unix.CloseRange(spawn.ControlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
}

// commandFiles returns the command's descriptors by number.
func (s *sandbox) commandFiles(c *command) ([]uintptr, error) {
	numbers := c.numbers
	table := slices.Repeat([]uintptr{^uintptr(0)}, slices.Max(append([]int{2}, numbers...))+1)
	for i, number := range numbers {
		if err := s.vet(c, i); err != nil {
			return nil, fmt.Errorf("descriptor %d: %w", number, err)
		}
		table[number] = uintptr(c.files[i])
	}
	return table, nil
}

// vet deals with a descriptor that leads further than it seems to. It was
// opened on the host's mounts, where nothing is read-only or hidden.
func (s *sandbox) vet(c *command, i int) error {
	var st unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(c.files[i]), unix.F_GETFL, 0)
	if err = errors.Join(err, unix.Fstat(c.files[i], &st)); err != nil {
		return err
	}
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR || flags&unix.O_PATH != 0:
		return errors.New("it is a folder or a bare path, which would lead out of the sandbox")
	case kind == unix.S_IFSOCK:
		return vetSocket(c.files[i])
	case kind != unix.S_IFREG || flags&unix.O_ACCMODE != unix.O_RDONLY || st.Nlink == 0:
		return nil
	case c.reopen(i, &st) || s.plan.ABI >= landlock.ABITruncate:
		return nil
	}
	// The file could be rewritten through /proc/self/fd, so its content is piped.
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe2", err)
	}
	from, to := os.NewFile(uintptr(c.files[i]), "input"), os.NewFile(uintptr(pipe[1]), "pipe")
	c.files[i] = pipe[0]
	go func() {
		defer from.Close()
		defer func() { s.timers <- func() { to.Close() } }() // after a stop, so that a short input never looks whole
		if _, err := io.Copy(to, from); err != nil && !errors.Is(err, unix.EPIPE) {
			s.timers <- func() { s.stop(c, "could not pass on the command's input: "+err.Error()) }
		}
	}()
	return nil
}

// reopen swaps a read-only file for the same one on the sandbox's mounts.
func (c *command) reopen(i int, outside *unix.Stat_t) bool {
	original := c.files[i]
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(original))
	var st unix.Stat_t
	if err != nil || unix.Stat(path, &st) != nil || st.Dev != outside.Dev || st.Ino != outside.Ino {
		return false
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOCTTY, 0)
	if err != nil {
		return false
	}
	kept, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil || unix.Fstat(fd, &st) != nil || st.Dev != outside.Dev || st.Ino != outside.Ino || copyOffset(fd, original) != nil {
		unix.Close(fd)
		return false
	}
	c.files[i] = fd
	// In `{ first; second; } < file` the second reads on where the first stopped.
	c.atExit = append(c.atExit, func() {
		_ = copyOffset(original, kept)
		closeAll([]int{original, kept})
	})
	return true
}

func copyOffset(to, from int) error {
	offset, err := unix.Seek(from, 0, io.SeekCurrent)
	if err == nil {
		_, err = unix.Seek(to, offset, io.SeekStart)
	}
	return err
}
