package launch

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Path returns the place of a file in the launch's folder.
func (l *Launch) Path(names ...string) string {
	return filepath.Join(l.folder, filepath.Join(names...))
}

// WriteFile makes a file in the launch's folder, and returns its path. A failure
// stops the launch once Prepare has returned.
func (l *Launch) WriteFile(name, text string) string {
	path := l.Path(name)
	l.broken = errors.Join(l.broken, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700))
	return path
}

// Handle returns the path of a program whose calls go to handler. A failure stops
// the launch once Prepare has returned.
func (l *Launch) Handle(role client.Role, handler remote.Handler) string {
	name := client.Link(l.Agent.Name, role)
	l.handlers[name] = handler
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, l.Path(name))
	}
	l.broken = errors.Join(l.broken, err)
	return l.Path(name)
}

// Alias makes a script that passes its arguments to link, and returns its path.
func (l *Launch) Alias(name, link string) string {
	return l.WriteFile(name, "#!/bin/sh\nexec "+shell.Quote(link)+` "$@"`+"\n")
}

// Shim puts an Alias first on the agent's PATH. A link of that name would not do: a
// program that is found on PATH is not told where.
//
// Next on PATH comes a backstop, which refuses. It outlasts the launch, or else an agent
// that has survived its launcher would find the real program.
func (l *Launch) Shim(name, link string) string {
	const refusal = "#!/bin/sh\necho 'deadbolt: the launcher has ended: start the agent through deadbolt again' >&2\nexit 2\n"
	path := l.Alias(filepath.Join(shimFolder, name), link)
	if dirs := filepath.SplitList(l.Path(shimFolder)); len(dirs) > 1 {
		l.broken = errors.Join(l.broken, errors.New("deadbolt's state folder has a colon in its path, and so cannot be on PATH: set XDG_STATE_HOME to another"))
	}
	draft := l.WriteFile("backstop", refusal)
	l.broken = errors.Join(l.broken, os.MkdirAll(l.backstops(), 0o700), os.Rename(draft, filepath.Join(l.backstops(), name)))
	l.Setenv("PATH", l.Path(shimFolder)+":"+l.backstops()+":"+l.withoutShims(l.Env.Get("PATH")))
	return path
}

func (l *Launch) backstops() string { return filepath.Dir(l.folder) + "-ended" }

const shimFolder = "bin"

// newFolder makes a folder under parent, and removes those that killed
// launchers left there. A folder is in use while its launcher holds its lock.
func newFolder(parent string) (folder string, remove func() error, err error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", nil, err
	}
	// No other launcher may sweep between our making the folder and locking it.
	turn, err := lease.Take(parent, os.O_RDONLY, lease.Sole)
	if err != nil {
		return "", nil, err
	}
	defer turn.Release()
	sweep(parent)
	const nameLength = 12 // a socket's whole path has about 100 bytes
	folder = filepath.Join(parent, rand.Text()[:nameLength])
	if err := os.Mkdir(folder, 0o700); err != nil {
		return "", nil, err
	}
	held, err := lease.Take(folder, os.O_RDONLY, lease.Sole)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(folder))
	}
	return folder, func() error {
		defer held.Release()
		return os.RemoveAll(folder)
	}, nil
}

func sweep(parent string) {
	entries, _ := os.ReadDir(parent) // leftovers do no harm, so this is best effort
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		lease.Unheld(path, func() { _ = os.RemoveAll(path) })
	}
}
