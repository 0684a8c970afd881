//go:build linux

package notify

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// Call is one stopped system call. Looking into a caller that has made itself
// non-dumpable fails with EPERM unless this process has CAP_SYS_PTRACE.
type Call struct {
	Number uintptr
	Args   [6]uint64
	TID    int // the calling thread

	id      uint64
	server  *Server
	threads *threadCache
	attempt *attempt // nil unless its restart has to be recognised
	surplus bool     // too many calls wait off the workers
	shared  bool     // a signal for the whole process was pending at the last look

	affinity       affinity
	singleThreaded bool // known to be, from a look at its umask

	buf [unix.PathMax]byte
}

// Int returns an argument that the kernel reads as an int.
func (c *Call) Int(arg int) int { return int(int32(c.Args[arg])) }

// Read fills p from the caller's memory.
func (c *Call) Read(addr uint64, p []byte) error {
	return c.transfer(unix.ProcessVMReadv, addr, p)
}

// Write copies p into the caller's memory. Check Valid first.
func (c *Call) Write(addr uint64, p []byte) error {
	return c.transfer(unix.ProcessVMWritev, addr, p)
}

func (c *Call) transfer(move func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), addr uint64, p []byte) error {
	if len(p) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &p[0]}}
	local[0].SetLen(len(p))
	n, err := move(c.TID, local, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(p)}}, 0)
	if err == nil && n < len(p) {
		return unix.EFAULT
	}
	return err
}

// Path reads a string of less than PATH_MAX bytes from the caller's memory.
func (c *Call) Path(addr uint64) (string, error) {
	const page, usual = 4096, 256
	for n, want := 0, usual; n < len(c.buf); want = page {
		// The next page may be unmapped, so no read crosses into it.
		at := addr + uint64(n)
		chunk := c.buf[n:min(len(c.buf), n+want, n+page-int(at%page))]
		if err := c.Read(at, chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			return string(c.buf[:n+end]), nil
		}
		n += len(chunk)
	}
	return "", unix.ENAMETOOLONG
}
