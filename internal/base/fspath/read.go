package fspath

import (
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ReadSmall reads the start of a file that a command may have made. It fails for
// anything but a regular file, so that a planted FIFO cannot hang the reader.
func ReadSmall(path string) ([]byte, error) {
	const limit = 4 << 20
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	return io.ReadAll(io.LimitReader(f, limit))
}
