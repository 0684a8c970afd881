package deadbolt

import (
	"cmp"
	"errors"
	"os"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/session"
)

// Session is one sandbox that lasts: what one command starts, the next can use and
// stop. Its commands share a loopback and a process table. Each has its own
// streams, Config and denials. A Session is safe for concurrent use, and must not
// be copied or changed once it has been used.
//
// The zero value is a session that the calling process owns. It ends with Close,
// or with that process.
type Session struct {
	// Name, if set, makes this the project's session of that name, as with "deadbolt
	// run --session". It outlasts the calling process, and other runs of the same
	// program can join it. It ends with Close, or after 15 minutes with no process.
	Name string

	// Project is the project of every command. If it is empty, the first command
	// decides; before there is one, it is the working directory.
	Project string

	mu     sync.Mutex
	dirs   *project.Dirs // nil before the first use
	owner  *session.Owner
	closed bool
}

// Process is a process in a [Session]. Secrets are taken out of its texts.
type Process struct {
	PID         int // as the session's commands see it
	CommandLine string
	Ports       []int // the TCP ports on which it listens
}

// find is called with s.mu held. dir is the project if nothing has decided that yet.
func (s *Session) find(dir string) error {
	if s.dirs != nil {
		return nil
	}
	dirs, err := project.Find(cmp.Or(s.Project, dir), os.Environ())
	if err == nil {
		s.dirs = &dirs
	}
	return err
}

// open returns where a command is to run.
func (s *Session) open(dir string) (in sandbox.Place, project string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch err := s.find(dir); {
	case err != nil:
		return nil, "", err
	case s.closed:
		return nil, "", sandbox.ErrClosed
	case s.Name != "":
		return session.Named(s.Name), s.dirs.Project, nil
	case s.owner == nil:
		s.owner = session.Own(*s.dirs, "library")
	}
	return s.owner, s.dirs.Project, nil
}

// Processes lists what is running, parents first.
func (s *Session) Processes() (all []Process, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var info session.Info
	if s.owner != nil {
		info = s.owner.Info()
	} else if s.Name != "" {
		info, err = s.ask(session.Describe)
	}
	for _, p := range info.Processes {
		all = append(all, Process{p.PID, p.CommandLine, p.Ports})
	}
	return all, err
}

// Close ends every process in the session, and returns when they have gone. No
// command can be started through s afterwards.
func (s *Session) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner != nil {
		s.owner.Close()
	} else if s.Name != "" && !s.closed {
		_, err = s.ask(session.Stop)
	}
	s.closed = true
	return err
}

func (s *Session) ask(question func(project.Dirs, string) (session.Info, error)) (session.Info, error) {
	if err := s.find(""); err != nil {
		return session.Info{}, err
	}
	info, err := question(*s.dirs, s.Name)
	if errors.Is(err, session.ErrNotRunning) {
		return info, nil
	}
	return info, err
}
