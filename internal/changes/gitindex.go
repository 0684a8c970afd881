//go:build linux || darwin

package changes

import (
	"bytes"
	"io"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
)

func isGitIndex(path string) bool {
	return strings.HasSuffix(path, "/.git/index") || strings.HasSuffix(path, "/index") && strings.Contains(path, "/.git/worktrees/")
}

// readGitIndex returns nil unless it finds every entry. A split index has most of
// them in another file.
func readGitIndex(r io.Reader) *gitindex.Index {
	data, err := io.ReadAll(io.LimitReader(r, hostgit.MaxIndex+1))
	if err != nil || len(data) > hostgit.MaxIndex {
		return nil
	}
	index, err := gitindex.ParseEither(data)
	if err != nil || index.Shared != "" {
		return nil
	}
	return index
}

// sameGitIndex reports whether two indexes differ only in what git has cached about
// the files. `git status` makes such a change, which is none to the user.
func sameGitIndex(a, b io.Reader) bool {
	first := stagedIn(a)
	return first != nil && bytes.Equal(first, stagedIn(b))
}

func stagedIn(r io.Reader) (digest []byte) {
	if index := readGitIndex(r); index != nil {
		return index.Digest()
	}
	return nil
}

// contentToRestore returns the content to put back at path. An index that was saved while a
// command ran may have marks that were to end with it.
func contentToRestore(path string, saved io.Reader) (io.Reader, error) {
	if !isGitIndex(path) {
		return saved, nil
	}
	data, err := io.ReadAll(saved)
	return bytes.NewReader(gitindex.WithoutLentMarks(data)), err
}
