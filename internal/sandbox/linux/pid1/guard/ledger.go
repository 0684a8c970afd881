//go:build linux

package guard

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
)

// sharedName ends in the version of the file's format. The file is a ledger of
// references: for each a NUL, its path, a newline, its text and a NUL. It only
// grows while any guard has it open, and the last record of a path counts.
const sharedName = "guards.1"

// OpenShared opens the file through which the guards of one user cooperate, for
// Config.Shared. Each guard needs its own opening. No command may reach dir.
func OpenShared(dir string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, sharedName), os.O_RDWR|os.O_CREATE|os.O_APPEND|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	const large = 32 << 10
	inUse := unix.Flock_t{Type: unix.F_WRLCK, Start: inUseByte, Len: 1}
	if info, err := file.Stat(); err == nil && info.Size() > large && unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &inUse) == nil {
		compact(file.Name())
	}
	inUse.Type = unix.F_RDLCK
	if err := posix.Restarting(func() error { return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, &inUse) }); err != nil {
		return nil, errors.Join(&os.PathError{Op: "lock", Path: file.Name(), Err: err}, file.Close())
	}
	return file, nil
}

// compact drops the records of files that are gone. It works in place, since the
// locks are tied to the file. Records only move forward, so a crash loses none.
func compact(name string) {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer file.Close()
	var kept []byte
	for _, ref := range (&ledger{file: file}).news() {
		if !isGone(ref.file) {
			kept = append(kept, ref.record()...)
		}
	}
	if _, err := file.WriteAt(kept, 0); err == nil {
		_ = file.Truncate(int64(len(kept)))
	}
}

func isGone(path string) bool {
	var st unix.Stat_t
	err := unix.Lstat(path, &st)
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)
}

// ledger tells guards, now and in later runs, of each other's references.
type ledger struct {
	file   *os.File
	read   int64
	unread []reference // without a file
}

func (ref reference) record() string { return "\x00" + ref.file + "\n" + ref.text + "\x00" }

func (l *ledger) add(ref reference) error {
	if l.file == nil {
		l.unread = append(l.unread, ref)
		return nil
	}
	_, err := l.file.WriteString(ref.record())
	return err
}

// news returns the last record of each path that has had one since the call before.
func (l *ledger) news() []reference {
	all := l.unread
	if l.unread = nil; l.file != nil {
		data, _ := io.ReadAll(io.NewSectionReader(l.file, l.read, 1<<62)) // the rest comes next time
		whole := string(data)[:strings.LastIndexByte(string(data), 0)+1]
		l.read += int64(len(whole))
		for record := range strings.SplitSeq(whole, "\x00") {
			if end := strings.LastIndexByte(record, '\n'); end > 0 && record[0] == '/' {
				all = append(all, reference{record[:end], record[end+1:]})
			}
		}
	}
	last := map[string]int{}
	for i, ref := range all {
		last[ref.file] = i
	}
	var news []reference
	for i, ref := range all {
		if last[ref.file] == i {
			news = append(news, ref)
		}
	}
	return news
}
