package fspath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Info is the part of a file's status that rules and plans may go by. It has no
// size and no times, which change too often for a Memo.
type Info struct {
	Mode          fs.FileMode
	Owner         int
	Device, Inode uint64
}

// IsDir reports whether it is a folder.
func (i Info) IsDir() bool { return i.Mode.IsDir() }

// IsLink reports whether it is a symbolic link.
func (i Info) IsLink() bool { return i.Mode&fs.ModeSymlink != 0 }

// IsUsers reports whether it belongs to the user who runs this.
func (i Info) IsUsers() bool { return i.Owner == os.Geteuid() }

// SameFile reports whether both describe one file.
func (i Info) SameFile(other Info) bool { return i.Device == other.Device && i.Inode == other.Inode }

// Lstat describes what has a name. Its error is the bare number, since a start asks
// about hundreds of paths that do not exist.
func Lstat(path string) (Info, error) {
	a := observe("lstat", path, lstat)
	return a.Info, a.err
}

// Stat is Lstat for what a link leads to.
func Stat(path string) (Info, error) {
	a := observe("stat", path, stat)
	return a.Info, a.err
}

// Modified returns when the file that path leads to was last written.
func Modified(path string) (at time.Time, exists bool) {
	a := observe("modified", path, func(path string) answer {
		info, err := os.Stat(path)
		if err != nil {
			return textOf("", err)
		}
		return answer{text: info.ModTime().Format(time.RFC3339Nano)}
	})
	at, err := time.Parse(time.RFC3339Nano, a.text)
	return at, err == nil
}

// typeOf is Lstat for the type alone, which cannot change unless the folder does.
func typeOf(path string) (fs.FileMode, error) {
	a := observeIn(folderOf(path), "type", path, func(path string) answer {
		a := lstat(path)
		return answer{Info: Info{Mode: a.Mode.Type()}, err: a.err}
	})
	return a.Mode, a.err
}

// folderOf returns "" unless the path is absolute, and ends in a name.
func folderOf(path string) string {
	slash := strings.LastIndexByte(path, '/')
	if name := path[slash+1:]; !strings.HasPrefix(path, "/") || name == "" || name == "." || name == ".." {
		return ""
	}
	return path[:max(1, slash)]
}

// Readlink returns the target of a link.
func Readlink(path string) (string, error) {
	a := observeIn(folderOf(path), "readlink", path, func(path string) answer { return textOf(os.Readlink(path)) })
	return a.text, a.errorAt("readlink", path)
}

// Existing is filepath.EvalSymlinks.
func Existing(path string) (string, error) {
	a := observe("resolve", path, func(path string) answer { return textOf(filepath.EvalSymlinks(path)) })
	return a.text, a.errorAt("resolve", path)
}

// Program is os.Executable.
func Program() (string, error) {
	a := observe("program", "", func(string) answer { return textOf(os.Executable()) })
	return a.text, a.err
}

// Entry is a name in a folder.
type Entry struct {
	Name string
	Type fs.FileMode // ModeDir, ModeSymlink, ModeSocket, or else zero
}

// listedTypes are told apart in a listing, by their position.
var listedTypes = [...]fs.FileMode{0, fs.ModeDir, fs.ModeSymlink, fs.ModeSocket}

// List returns a folder's entries, sorted by name.
func List(dir string) (entries []Entry, err error) {
	a := observeIn(dir, "list", dir, list)
	for entry := range strings.FieldsFuncSeq(a.text, func(r rune) bool { return r == '/' }) {
		entries = append(entries, Entry{entry[1:], listedTypes[entry[0]]})
	}
	return entries, a.errorAt("open", dir)
}

func list(dir string) answer {
	entries, err := os.ReadDir(dir)
	var text []byte
	for _, e := range entries {
		text = append(text, byte(max(0, slices.Index(listedTypes[:], e.Type()))))
		text = append(append(text, e.Name()...), '/')
	}
	return textOf(string(text), err)
}

// SomeNames returns at most limit of the names in a folder, whatever its size.
func SomeNames(dir string, limit int) ([]string, error) {
	a := observeIn(dir, "names "+strconv.Itoa(limit), dir, func(dir string) answer {
		f, err := os.Open(dir + "/.") // which fails for a FIFO, and does not wait
		if err != nil {
			return textOf("", err)
		}
		defer f.Close()
		names, _ := f.Readdirnames(limit) // an empty folder gives an error too
		return namesOf(names, nil)
	})
	return a.names(), a.errorAt("open", dir)
}

// Glob is filepath.Glob.
func Glob(pattern string) ([]string, error) {
	a := observe("glob", pattern, func(pattern string) answer { return namesOf(filepath.Glob(pattern)) })
	return a.names(), a.err
}

func namesOf(names []string, err error) answer { return textOf(strings.Join(names, "\x00"), err) }

func (a answer) names() []string {
	return strings.FieldsFunc(a.text, func(r rune) bool { return r == 0 })
}

// ErrNotRegular is the error for reading anything but a regular file.
var ErrNotRegular = errors.New("not a regular file")

// Read returns at most limit bytes of a file that a command may have made. It never
// waits, so that a planted FIFO cannot hang the reader.
func Read(path string, limit int) ([]byte, error) {
	a := observeIn(path, "read "+strconv.Itoa(limit), path, func(path string) answer { return textOf(read(path, limit)) })
	if a.err != nil {
		return nil, a.errorAt("open", path)
	}
	return []byte(a.text), nil
}

// ReadSmall is Read for a file of settings.
func ReadSmall(path string) ([]byte, error) { return Read(path, 4<<20) }

func textOf(text string, err error) answer {
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = inPath.Err
	}
	return answer{text: text, err: err}
}

func (a answer) errorAt(op, path string) error {
	if a.err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: a.err}
}
