package deadbolt

import (
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"sync"
	"syscall"
	"time"
)

// streams connects readers and writers that are not files through pipes.
type streams struct {
	childEnds  []*os.File
	parentEnds []*os.File
	feed       func()
	drains     []func()

	running sync.WaitGroup
	mu      sync.Mutex
	errs    []error
}

// open returns the three standard descriptors, and the writer for explanations.
func (s *streams) open(stdin io.Reader, stdout, stderr, explain io.Writer) ([]*os.File, io.Writer, error) {
	merged := sameWriter(stdout, stderr)
	// Only a writer that Explain shares is locked: one stream's slow reader must
	// not hold up the other.
	if _, file := explain.(*os.File); !file {
		locked := lockedWriter{new(sync.Mutex), explain}
		switch {
		case sameWriter(explain, stdout):
			stdout, explain = locked, locked
		case sameWriter(explain, stderr):
			stderr, explain = locked, locked
		}
	}
	in, inErr := s.input(stdin)
	out, outErr := s.output(stdout)
	errOut, errErr := out, error(nil)
	if !merged {
		errOut, errErr = s.output(stderr)
	}
	return []*os.File{in, out, errOut}, explain, errors.Join(inErr, outErr, errErr)
}

func sameWriter(a, b io.Writer) bool { return a != nil && reflect.ValueOf(a).Comparable() && a == b }

type lockedWriter struct {
	mu *sync.Mutex
	w  io.Writer
}

func (l lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}

func (s *streams) null() (*os.File, error) {
	f, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	s.childEnds = append(s.childEnds, f)
	return f, err
}

func (s *streams) input(from io.Reader) (*os.File, error) {
	if f, ok := from.(*os.File); ok {
		return f, nil
	} else if from == nil {
		return s.null()
	}
	r, w, err := os.Pipe()
	s.childEnds, s.parentEnds = append(s.childEnds, r), append(s.parentEnds, w)
	s.feed = func() {
		defer w.Close()
		if _, err := io.Copy(w, from); !errors.Is(err, syscall.EPIPE) {
			s.fail(err)
		}
	}
	return r, err
}

func (s *streams) output(to io.Writer) (*os.File, error) {
	if f, ok := to.(*os.File); ok {
		return f, nil
	} else if to == nil {
		return s.null()
	}
	r, w, err := os.Pipe()
	s.childEnds, s.parentEnds = append(s.childEnds, w), append(s.parentEnds, r)
	s.drains = append(s.drains, func() {
		defer r.Close()
		_, err := io.Copy(to, r)
		s.fail(err)
	})
	return w, err
}

func (s *streams) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errs = append(s.errs, err)
}

// started closes the command's ends, and starts copying if it is running.
func (s *streams) started(running bool) {
	unused := s.childEnds
	if !running {
		unused = append(unused, s.parentEnds...)
	}
	for _, f := range unused {
		f.Close()
	}
	if !running {
		return
	}
	for _, drain := range s.drains {
		s.running.Go(drain)
	}
	if s.feed != nil {
		// Not waited for: a reader that never ends must not hold up Wait.
		go s.feed()
	}
}

// wait gives up on the pipes soon after ctx ends, since a daemon that an
// unconfined command left behind may hold them for good.
func (s *streams) wait(ctx context.Context) error {
	const grace = 2 * time.Second
	defer context.AfterFunc(ctx, func() {
		for _, f := range s.parentEnds {
			_ = f.SetDeadline(time.Now().Add(grace)) // fails if it is closed already
		}
	})()
	s.running.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.errs...)
}
