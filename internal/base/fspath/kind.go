package fspath

import (
	"io/fs"
	"path/filepath"
	"strings"
)

// MeansFolder reports whether p is a folder or, if it does not exist, whether
// its name is that of one: anything without a short extension, as in out.log.
func MeansFolder(p string) bool {
	if info, err := Stat(p); err == nil {
		return info.IsDir()
	}
	const longestExtension = len(".jsonl")
	ext := filepath.Ext(strings.TrimLeft(filepath.Base(p), "."))
	version := strings.IndexAny(ext, "0123456789") == 1 // as in python3.12
	return len(ext) < 2 || len(ext) > longestExtension || ext == ".d" || ext == ".git" || version
}

// Subfolders lists the folders, not links, in dir; none if it cannot be read.
func Subfolders(dir string) []string {
	entries, _ := List(dir)
	var dirs []string
	for _, e := range entries {
		if e.Type.IsDir() {
			dirs = append(dirs, filepath.Join(dir, e.Name))
		}
	}
	return dirs
}

// Type returns the type bits of what is at p, without following a link there.
func Type(p string) (mode fs.FileMode, exists bool) {
	mode, err := typeOf(p)
	return mode, err == nil
}

// FoldsCase reports whether the disk finds dir under other letter case too.
func FoldsCase(dir string) bool {
	parent, name := filepath.Split(dir)
	other := strings.ToUpper(name)
	if other == name {
		other = strings.ToLower(name)
	}
	a, errA := Lstat(dir)
	b, errB := Lstat(parent + other)
	return other != name && errA == nil && errB == nil && a.SameFile(b)
}
