package hostgit

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// MaxIndex is the size of the largest index that is read: some two million files.
const MaxIndex = 256 << 20

// ErrTooLarge is the error of ReadFile for a file above its limit.
var ErrTooLarge = errors.New("the file is too large")

// ReadFile reads a regular file, and waits for no FIFO that has taken its place.
func ReadFile(name string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadAll(f, limit)
}

// ReadAll reads a regular file from its start, and leaves its offset alone.
func ReadAll(f *os.File, limit int64) ([]byte, error) {
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, &fs.PathError{Op: "read", Path: f.Name(), Err: syscall.EINVAL}
	case info.Size() > limit:
		return nil, ErrTooLarge
	}
	data := make([]byte, info.Size())
	n, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// Config returns the keys of a repository's own config; none if it cannot be read.
func Config(commonDir string) map[string][]string {
	data, _ := ReadFile(commonDir+"/config", gitrules.MaxConfig)
	return gitrules.Values(data)
}

// FormatOf returns a repository's hash function.
func FormatOf(commonDir string) gitindex.Format {
	if slices.Contains(Config(commonDir)["extensions.objectformat"], "sha256") {
		return gitindex.SHA256
	}
	return gitindex.SHA1
}

// BlobIDs returns the IDs that git may have for a file of the work tree: that of its
// content and, if git may have given it CRLF line ends, that without them.
func BlobIDs(format gitindex.Format, data []byte) []string {
	ids := []string{BlobID(format, data)}
	if lines := bytes.Count(data, []byte("\r\n")); lines > 0 && lines == bytes.Count(data, []byte("\n")) {
		ids = append(ids, BlobID(format, bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))))
	}
	return ids
}

// IgnoresLineEnds reports whether a file means the same with either line end. A
// script does not: after a backslash, CRLF starts a new command.
func IgnoresLineEnds(name string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".xml", ".iml", ".toml", ".md", ".mdc"}, path.Ext(name))
}
