//go:build linux || darwin

package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/greeting"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// ErrNotRunning means that a session has no owner, or that it was ending. Nothing
// that was asked of it has been done.
var ErrNotRunning = errors.New("is not running")

// dial greets the owner. A request may follow at once, and then comes awaitWelcome.
func (a address) dial(v greeting.Verb) (*net.UnixConn, error) {
	conn, err := remote.Dial(a.path(greeting.SocketSuffix))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, a.errorf("%w", ErrNotRunning)
	} else if err != nil {
		return nil, a.errorf("cannot be reached: %w", err)
	}
	hello, err := greeting.For(a.path(""), v)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("read this program: %w", err)
	}
	_, _ = conn.Write(hello) // the answer says why not
	return conn, nil
}

func (a address) awaitWelcome(conn *net.UnixConn) error {
	var status [1]byte
	if _, err := conn.Read(status[:]); errors.Is(err, os.ErrDeadlineExceeded) {
		return a.errorf("does not answer; if its owner was stopped with Ctrl-Z, continue it")
	} else if err != nil {
		return a.errorf("%w", ErrNotRunning)
	}
	if status[0] == greeting.Welcome {
		return nil
	}
	const longest = 4096
	reason, _ := io.ReadAll(io.LimitReader(conn, longest)) // unread input makes it end with an error
	return a.errorf("%s", reason)
}

// ask returns the session as it is, or was before it stopped.
func (a address) ask(v greeting.Verb) (info Info, err error) {
	conn, err := a.dial(v)
	if err != nil {
		return info, err
	}
	defer conn.Close()
	const toWelcome = 10 * time.Second
	_ = conn.SetReadDeadline(time.Now().Add(toWelcome)) // fails only once it is closed
	if err := a.awaitWelcome(conn); err != nil {
		return info, err
	}
	_ = conn.SetReadDeadline(time.Time{})
	if err := json.NewDecoder(conn).Decode(&info); err != nil {
		return info, a.errorf("broke off its answer: %w", err)
	}
	return info, nil
}

// checkOutside only spares a sandboxed caller a stranger message. The owner checks.
func checkOutside(dirs project.Dirs, err error) error {
	if err != nil && dirs.Getenv(engine.Marker) != "" {
		return errors.New("sessions are out of reach inside a sandbox: run this as a command of its own, or in your own terminal")
	}
	return err
}

// Names lists the project's sessions, of which some may have died.
func Names(dirs project.Dirs) (names []string, err error) {
	folder, err := state.SessionsFolder(dirs)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(string(folder))
	if errors.Is(err, fs.ErrNotExist) && dirs.Getenv(engine.Marker) == "" {
		return nil, nil
	}
	for _, e := range entries {
		if name, found := strings.CutSuffix(e.Name(), greeting.KeySuffix); found {
			names = append(names, name)
		}
	}
	return names, checkOutside(dirs, err)
}

// List asks each of the project's sessions what runs in it.
func List(dirs project.Dirs) (Listing, error) {
	listing := Listing{Version: 1, Project: dirs.Project, Sessions: []Info{}}
	names, err := Names(dirs)
	for _, name := range names {
		info, err := Describe(dirs, name)
		if errors.Is(err, ErrNotRunning) {
			continue
		} else if err != nil {
			info = Info{Name: name, Processes: []Process{}, Error: err.Error()}
		}
		listing.Sessions = append(listing.Sessions, info)
	}
	return listing, err
}

// Describe asks one session what runs in it.
func Describe(dirs project.Dirs, name string) (Info, error) { return ask(dirs, name, greeting.List) }

// Stop ends a session's processes, and returns what they were. A named session ends
// with them. A launcher's serves its agent's next command afresh.
func Stop(dirs project.Dirs, name string) (Info, error) { return ask(dirs, name, greeting.Stop) }

func ask(dirs project.Dirs, name string, v greeting.Verb) (Info, error) {
	a, err := locate(dirs, name)
	if err != nil {
		return Info{}, err
	}
	info, err := a.ask(v)
	if errors.Is(err, ErrNotRunning) {
		a.sweep()
	}
	return info, checkOutside(dirs, err)
}
