//go:build linux || darwin

package unseen

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// The user's own git obeys the marks too. So one is lifted when the user changes its
// file, and on a file that was changed before, it does not outlast a short command.
const (
	lookEvery    = 100 * time.Millisecond
	changedLapse = time.Minute
)

// A record in the state folder lists the marks of one index: its header, the git
// folder and then the paths, each ended by a zero byte. Commands share a lease on it.
// Whoever has it alone lifts the marks, which also clears what a crash has left.
const recordHeader = "deadbolt marks 1"

func records(s project.Dirs) string { return s.State + "/marks" }

// Marks are those of one command.
type Marks struct {
	dirs    project.Dirs
	leases  []lease.Lease
	stop    chan struct{}
	watches sync.WaitGroup
}

// Mark has git skip the hidden files in the repositories, until Release. The result is
// valid after an error too.
func Mark(s project.Dirs, p *policy.Policy, repositories []Repository) (m *Marks, err error) {
	m = &Marks{dirs: s, stop: make(chan struct{})}
	for _, r := range repositories {
		if failure := m.mark(r, p); failure != nil {
			err = errors.Join(err, fmt.Errorf("git may stop at the hidden files in %s: %w", r.Top, failure))
		}
	}
	return m, err
}

func (m *Marks) mark(r Repository, p *policy.Policy) error {
	x, err := readIndex(r.GitDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if x.Shared != "" {
		return errors.New("its index is split; to join it: git update-index --no-split-index")
	}
	files := r.tracked(p, x)
	if len(files) == 0 {
		return nil
	}
	if err := m.record(r.GitDir, slices.Sorted(maps.Keys(files))); err != nil {
		return err
	}
	before := map[string]fs.FileInfo{}
	for name := range files {
		before[name], _ = os.Lstat(r.Top + "/" + name) // nil if the user has removed it
	}
	m.watches.Go(func() { m.watch(r, files, before) })
	return editIndex(r.GitDir, func(e gitindex.Entry) bool {
		_, hidden := files[e.Path]
		return e.Skipped() || hidden && e.Stage == 0
	})
}

func (m *Marks) record(gitDir string, names []string) error {
	if err := os.MkdirAll(records(m.dirs), 0o700); err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(gitDir))
	record, err := lease.Take(records(m.dirs)+"/"+hex.EncodeToString(sum[:8]), os.O_RDWR|os.O_CREATE|os.O_APPEND, lease.Shared)
	if err != nil {
		return err
	}
	m.leases = append(m.leases, record)
	_, known := readRecord(record)
	if names = slices.DeleteFunc(names, func(name string) bool { return known[name] }); len(names) > 0 {
		// Two may begin the record at once, so each addition is whole.
		_, err = record.WriteString(strings.Join(append([]string{recordHeader, gitDir}, names...), "\x00") + "\x00")
	}
	return err
}

func readRecord(r io.Reader) (gitDir string, names map[string]bool) {
	content, _ := io.ReadAll(r) // the marks can also be told by themselves, as long as git leaves them
	fields := strings.Split(string(content), "\x00")
	names = map[string]bool{}
	if len(fields) < 3 || fields[0] != recordHeader {
		return "", names
	}
	for _, name := range fields[2 : len(fields)-1] {
		names[name] = name != recordHeader
	}
	return fields[1], names
}

func (m *Marks) watch(r Repository, unchanged map[string]bool, before map[string]fs.FileInfo) {
	// Each look costs a call for each file.
	ticker := time.NewTicker(lookEvery * time.Duration(1+len(before)/100))
	defer ticker.Stop()
	for start := time.Now(); len(before) > 0; {
		select {
		case <-m.stop:
			return
		case <-ticker.C:
		}
		due := map[string]bool{}
		for name, was := range before {
			now, _ := os.Lstat(r.Top + "/" + name) // nil if it has gone
			if lapsed := !unchanged[name] && time.Since(start) > changedLapse; lapsed || differ(was, now) {
				due[name] = true
			}
		}
		if len(due) > 0 && editIndex(r.GitDir, func(e gitindex.Entry) bool { return e.Skipped() && !due[e.Path] }) == nil {
			maps.DeleteFunc(before, func(name string, _ fs.FileInfo) bool { return due[name] })
		}
	}
}

func differ(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a != b
	}
	return !os.SameFile(a, b) || a.Size() != b.Size() || !a.ModTime().Equal(b.ModTime()) || a.Mode() != b.Mode()
}

// Release lifts the marks that no command needs any more, in any repository.
func (m *Marks) Release() (err error) {
	close(m.stop)
	m.watches.Wait()
	for _, l := range m.leases {
		l.Release()
	}
	entries, _ := os.ReadDir(records(m.dirs)) // most users have none
	for _, e := range entries {
		path := filepath.Join(records(m.dirs), e.Name())
		lease.Unheld(path, func() {
			// Only those who had a part in it hear of a failure. The next command tries again.
			own := slices.ContainsFunc(m.leases, func(l lease.Lease) bool { return l.Name() == path })
			if failure := lift(path, own); own {
				err = errors.Join(err, failure)
			}
		})
	}
	return err
}

func lift(record string, wait bool) error {
	f, err := os.Open(record)
	if err != nil {
		return err
	}
	defer f.Close()
	gitDir, names := readRecord(f)
	if _, err := os.Lstat(gitDir + "/index.lock"); err == nil && !wait {
		return fs.ErrExist
	}
	if gitDir != "" {
		err = editIndex(gitDir, func(e gitindex.Entry) bool { return e.Skipped() && !names[e.Path] && !e.SkippedForNow() })
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("git skips the hidden files of %s until the next command ends: %w", gitDir, err)
	}
	return os.Remove(record)
}
