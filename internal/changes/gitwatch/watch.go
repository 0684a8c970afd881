// Package gitwatch compares the repository in which a command ran with how the
// command found it. It finds a checkout that the sandbox cut short, which git may
// report as a success, and state that would make the user's git act for the command.
package gitwatch

import (
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	maxIndex   = 512 << 20
	maxDenials = 1000
)

// Watch belongs to one command. Its zero value watches no repository.
type Watch struct {
	mu      sync.Mutex
	repo    repo.Repo // Top is empty outside one
	guarded bool
	refused bool            // any write was
	stopped []report.Denial // the writes that git was refused during a checkout

	before map[string]fs.FileInfo // by name in the git folder
	index  *os.File               // without the guard; git replaces the file, so this keeps the old content

	seen leftovers
}

// Begin is called before a command starts in dir, and again if the engine changes.
func (w *Watch) Begin(dir string, guarded bool) {
	w.close()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.guarded = guarded
	r, ok := repo.Find(dir)
	if !ok || r.Doubt != nil {
		return
	}
	w.repo = r
	w.seen = w.survey()
	if w.before = map[string]fs.FileInfo{"index": w.seen.index}; guarded {
		return
	}
	w.index = openIndex(r.GitDir + "/index")
	for _, name := range [...]string{".", "HEAD", "ORIG_HEAD", "refs/stash"} {
		w.before[name] = lstat(r.GitDir + "/" + name)
	}
}

// Denied takes each of the command's denials.
func (w *Watch) Denied(d report.Denial) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refused = w.refused || d.Kind == report.KindWrite
	if d.InCheckout && len(w.stopped) < maxDenials {
		w.stopped = append(w.stopped, d)
	}
}

func (w *Watch) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.index != nil {
		w.index.Close()
		w.index = nil
	}
}

// changed reports whether a name in the git folder has been replaced since Begin.
func (w *Watch) changed(name string) bool {
	old, now := w.before[name], lstat(w.repo.GitDir+"/"+name)
	if old == nil || now == nil {
		return old != now
	}
	return !os.SameFile(old, now) || !old.ModTime().Equal(now.ModTime())
}

// lstat returns nil for what is missing.
func lstat(path string) fs.FileInfo {
	if info, err := os.Lstat(path); err == nil {
		return info
	}
	return nil
}

// openIndex returns nil for what is missing, and does not wait for a FIFO.
func openIndex(path string) *os.File {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, _ := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return file
}

// parseIndex takes a missing file for an empty index, as git does.
func (w *Watch) parseIndex(file *os.File) (*gitindex.Index, error) {
	if file == nil {
		return new(gitindex.Index), nil
	}
	info, err := file.Stat()
	if err != nil || info.Size() > maxIndex {
		return nil, gitindex.ErrMalformed
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, info.Size()), data); err != nil {
		return nil, err
	}
	return gitindex.Parse(data, hostgit.FormatOf(w.repo.Common))
}

func (w *Watch) readIndex(name string) (*gitindex.Index, error) {
	file := openIndex(w.repo.GitDir + "/" + name)
	if file != nil {
		defer file.Close()
	}
	return w.parseIndex(file)
}
