//go:build linux || darwin

package session

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/greeting"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// recordSuffix names a file beside the socket and the key, which outlasts an owner that dies.
const recordSuffix = ".json"

// address is where a session is.
type address struct {
	dirs   project.Dirs
	folder state.Folder
	name   string
}

func locate(dirs project.Dirs, name string) (address, error) {
	if err := CheckName(name); err != nil {
		return address{}, err
	}
	folder, err := state.SessionsFolder(dirs)
	return address{dirs, folder, name}, err
}

func (a address) path(suffix string) string { return a.folder.Path(a.name + suffix) }

func (a address) errorf(format string, args ...any) error {
	return fmt.Errorf("the session %s %w", report.Quote(a.name), fmt.Errorf(format, args...))
}

// post is what an owner holds.
type post struct {
	key      lease.Lease
	listener *net.UnixListener
}

// claim makes a session's key and socket. The caller holds the folder's lock.
func (a address) claim(mode lease.Mode) (p post, err error) {
	if p.key, err = lease.Take(a.path(greeting.KeySuffix), os.O_RDWR|os.O_CREATE, mode); err != nil {
		return p, err
	}
	var key greeting.Key
	_, _ = rand.Read(key[:]) // it never fails
	if _, err = p.key.WriteAt(key[:], 0); err == nil {
		_ = os.Remove(a.path(greeting.SocketSuffix)) // a dead owner's; Listen fails if it is still there
		p.listener, err = remote.Listen(a.path(greeting.SocketSuffix))
	}
	if err != nil {
		p.key.Release()
	}
	return p, err
}

// sweep removes the socket and key of an owner that has died.
func (a address) sweep() {
	lease.Unheld(a.path(greeting.KeySuffix), func() {
		_ = os.Remove(a.path(greeting.SocketSuffix)) // what stays does no harm
		_ = os.Remove(a.path(greeting.KeySuffix))
	})
}

// record lets the next owner say what died with this one.
type record struct {
	Version    int      `json:"version"`
	Background []string `json:"background"` // the commands that have left a process
}

const recordVersion = 1

func (a address) readRecord() (r record, err error) {
	err = a.folder.Read(a.name+recordSuffix, recordVersion, &r)
	return r, err
}

func (a address) writeRecord(background []string) error {
	if len(background) > 0 {
		return a.folder.Write(a.name+recordSuffix, record{recordVersion, background})
	}
	if err := os.Remove(a.path(recordSuffix)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
