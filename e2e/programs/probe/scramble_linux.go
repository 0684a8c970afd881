package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"strconv"

	"golang.org/x/sys/unix"
)

func init() { probes["scramble"] = scramble }

// scramble SEED PROCESSES STEPS makes random changes under the working directory.
// The processes work at once, on few enough names that they meet. Most calls fail.
func scramble(args []string) error {
	var seed, processes, steps int
	if _, err := fmt.Sscan(fmt.Sprintln(args[0], args[1], args[2]), &seed, &processes, &steps); err != nil {
		return err
	}
	var children []*exec.Cmd
	for i := 1; i < processes; i++ {
		child := exec.Command(os.Args[0], "scramble", strconv.Itoa(seed*16+i), "1", args[2])
		if err := child.Start(); err != nil {
			return err
		}
		children = append(children, child)
	}
	fmt.Println("scrambling")
	s := scrambler{rand.New(rand.NewPCG(uint64(seed), 15))}
	for range steps {
		s.step()
	}
	var err error
	for _, child := range children {
		err = errors.Join(err, child.Wait())
	}
	return err
}

type scrambler struct{ *rand.Rand }

func oneOf[T any](s scrambler, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s scrambler) name() (name string) {
	for range oneOf(s, 1, 1, 2, 2, 2, 3) {
		name = path.Join(name, oneOf(s, "a", "b", "c", "d e", "\xff\n", "build"))
	}
	return name
}

func (s scrambler) content() []byte {
	return bytes.Repeat(fmt.Appendln(nil, s.IntN(4)), oneOf(s, 0, 1, 1, 1, 2, 30, 30, 40_000))
}

func (s scrambler) withFile(name string, flags int, use func(fd int)) {
	if fd, err := unix.Open(name, flags|unix.O_NONBLOCK, 0o666); err == nil {
		use(fd)
		unix.Close(fd)
	}
}

//nolint:errcheck // A call that fails is part of the sequence.
func (s scrambler) step() {
	name, other, content := s.name(), s.name(), s.content()
	write := func(fd int) { unix.Write(fd, content) }
	mode := oneOf[uint32](s, 0o755, 0o755, 0o700, 0o775, 0o555, 0o2755) // each lets the test read it
	switch s.IntN(26) {
	case 0, 1, 2, 3:
		unix.Mkdir(name, 0o777)
	case 4, 5, 6:
		s.withFile(name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, write)
	case 7:
		s.withFile(name, unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND, write)
	case 8:
		s.withFile(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, write)
	case 9: // as editors save
		s.withFile(name+".new", unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, write)
		unix.Rename(name+".new", name)
	case 10: // through a descriptor that outlives the name
		s.withFile(name, unix.O_RDWR, func(fd int) { unix.Rename(name, other); write(fd) })
	case 11:
		s.withFile(name, unix.O_RDWR, func(fd int) { unix.Pwrite(fd, []byte("x"), 0) })
	case 12:
		unix.Truncate(name, int64(len(content)))
	case 13, 14:
		unix.Unlink(name)
	case 15:
		unix.Rmdir(name)
	case 16:
		if s.IntN(6) == 0 { // at the top, since RemoveAll would wait on a FIFO above the name
			os.RemoveAll(path.Base(name))
		}
	case 17, 18:
		unix.Rename(name, other)
	case 19:
		unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, other, unix.RENAME_EXCHANGE)
	case 20:
		unix.Link(name, other)
	case 21:
		unix.Symlink(other, name)
	case 22:
		unix.Chmod(name, mode)
	case 23:
		s.withFile(name, unix.O_RDONLY, func(fd int) { unix.Fchmod(fd, mode) })
	case 24:
		s.withFile(path.Dir(name), unix.O_WRONLY|unix.O_TMPFILE, func(fd int) {
			write(fd)
			unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW)
		})
	case 25:
		if s.IntN(3) == 0 {
			unix.Mkfifo(name, 0o644)
		} else {
			when := []unix.Timeval{{}, {Sec: 1e9 + s.Int64N(1e8)}} // as touch sets it
			s.withFile(name, unix.O_WRONLY, func(fd int) { unix.Futimes(fd, when) })
		}
	}
}
