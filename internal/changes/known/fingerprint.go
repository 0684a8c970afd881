//go:build linux

package known

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

// fingerprint changes whenever a repository's refs or indexes do. Taking one needs
// no git process, and most commands leave it as it was.
type fingerprint struct {
	identity string // of the git folder; empty if there is none
	refs     string
	indexes  string
	names    string
}

func (f fingerprint) String() string {
	return strings.Join([]string{f.identity, f.refs, f.indexes, f.names}, "\n")
}

// fingerprint is not ok if a ref could change without a trace in it.
func (r *repository) fingerprint() (f fingerprint, ok bool) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, r.Common, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_BTIME, &st)
	if errors.Is(err, unix.ENOENT) || err == nil && st.Mode&unix.S_IFMT == unix.S_IFREG {
		return fingerprint{names: "none"}, true
	}
	if err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return f, false
	}
	refs, indexes := statHash{Hash: sha256.New()}, statHash{Hash: sha256.New()}
	for _, name := range [...]string{"refs", "packed-refs", "reftable", "config", stashLog} {
		refs.add(r.Common + "/" + name)
	}
	for _, dir := range r.gitDirs() {
		refs.add(dir + "/HEAD")
		refs.add(dir + "/" + headLog)
		indexes.add(dir + "/index")
	}
	names := sha256.Sum256([]byte(strings.Join(r.names, "\x00")))
	return fingerprint{
		identity: fmt.Sprint(st.Ino, st.Btime.Sec, st.Btime.Nsec),
		refs:     refs.String(), indexes: indexes.String(), names: hex.EncodeToString(names[:16]),
	}, !refs.doubt && !indexes.doubt
}

// gitDirs returns the git folder of each work tree.
func (r *repository) gitDirs() []string {
	return append([]string{r.Common}, fspath.Subfolders(r.Common+"/worktrees")...)
}

// statHash digests the status of files. It goes by the time of change, which no
// command can set.
type statHash struct {
	hash.Hash
	doubt bool
}

func (h *statHash) String() string { return hex.EncodeToString(h.Sum(nil)[:16]) }

func (h *statHash) add(path string) {
	var st unix.Stat_t
	switch err := unix.Lstat(path, &st); {
	case errors.Is(err, unix.ENOENT):
	case err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR:
		entries, err := os.ReadDir(path)
		h.doubt = h.doubt || err != nil
		for _, e := range entries {
			h.add(path + "/" + e.Name())
		}
	case err == nil && st.Mode&unix.S_IFMT == unix.S_IFREG && st.Nlink == 1:
		b := append([]byte(path), 0)
		for _, n := range [...]uint64{st.Ino, uint64(st.Size), uint64(st.Ctim.Nano())} {
			b = binary.LittleEndian.AppendUint64(b, n)
		}
		h.Write(b)
	default:
		// Through a link, the user could write a ref while meaning to write something else.
		h.doubt = true
	}
}
