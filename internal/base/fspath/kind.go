package fspath

import (
	"os"
	"path/filepath"
	"strings"
)

// MeansFolder reports whether p is a folder or, if it does not exist, whether
// its name is that of one: anything without a short extension, as in out.log.
func MeansFolder(p string) bool {
	if info, err := os.Stat(p); err == nil {
		return info.IsDir()
	}
	const longestExtension = len(".jsonl")
	ext := filepath.Ext(strings.TrimLeft(filepath.Base(p), "."))
	return len(ext) < 2 || len(ext) > longestExtension || ext == ".d" || ext == ".git" || ext[1] >= '0' && ext[1] <= '9'
}

// Subfolders lists the folders, not links, in dir; none if it cannot be read.
func Subfolders(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var dirs []string
	for _, e := range entries {
		if e.IsDir() {
			dirs = append(dirs, filepath.Join(dir, e.Name()))
		}
	}
	return dirs
}
