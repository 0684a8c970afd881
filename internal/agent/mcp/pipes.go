package mcp

import (
	"io"
	"os"
	"sync"
	"time"
)

// pipes gives a command descriptors whose content is collected.
type pipes struct {
	theirs, ours []*os.File
	copying      sync.WaitGroup
}

// open leaves out this process's own streams, which carry the protocol.
func (p *pipes) open(output, lastDir io.Writer) ([]*os.File, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	p.theirs = append(p.theirs, null)
	for _, to := range [...]io.Writer{output, lastDir} {
		r, w, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		p.ours, p.theirs = append(p.ours, r), append(p.theirs, w)
		p.copying.Go(func() { collect(to, r) })
	}
	files := make([]*os.File, dirDescriptor+1)
	files[0], files[1], files[2], files[dirDescriptor] = null, p.theirs[1], p.theirs[1], p.theirs[2]
	return files, nil
}

// close waits no longer than grace for a daemon to let go of the pipes.
func (p *pipes) close(grace time.Duration) {
	for _, f := range p.theirs {
		f.Close()
	}
	for _, f := range p.ours {
		_ = f.SetReadDeadline(time.Now().Add(grace)) // pipes have deadlines wherever there is a sandbox
	}
	p.copying.Wait()
	for _, f := range p.ours {
		f.Close()
	}
}

// collect copies until the end or the deadline, and then what is still in the pipe.
func collect(to io.Writer, pipe *os.File) {
	if _, err := io.Copy(to, pipe); err != nil {
		const largestPipe = 1 << 20
		rest := make([]byte, largestPipe)
		_, _ = to.Write(rest[:readWaiting(pipe, rest)]) // a clip cannot fail
	}
}
