package explain

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// searchBudget bounds the folder entries that all patterns together look at.
const searchBudget = 200_000

// search finds the rules that match nothing on the disk.
type search struct{ left int }

// matchesNothing is false where the search was cut short or met a closed folder.
func (s *search) matchesNothing(rule policy.PathRule) bool {
	if strings.HasPrefix(rule.Base, "@") {
		return false
	}
	if _, err := os.Lstat(rule.Base); err != nil || rule.Glob == "" {
		return errors.Is(err, fs.ErrNotExist)
	}
	stop := func(string, fs.DirEntry) error { return errors.New("found a match") }
	disk := budgeted{os.DirFS(rule.Base), s}
	return doublestar.GlobWalk(disk, rule.Glob, stop, doublestar.WithNoFollow(), doublestar.WithFailOnIOErrors()) == nil
}

type budgeted struct {
	fs.FS
	search *search
}

func (b budgeted) ReadDir(name string) ([]fs.DirEntry, error) {
	if b.search.left <= 0 {
		return nil, errors.New("too many files to search")
	}
	entries, err := fs.ReadDir(b.FS, name)
	b.search.left -= 1 + len(entries)
	return entries, err
}

// Stat spares an open, which on a FIFO would wait.
func (b budgeted) Stat(name string) (fs.FileInfo, error) { return fs.Stat(b.FS, name) }
