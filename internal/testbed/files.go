package testbed

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// writeFile keeps parallel tests from forking meanwhile: a child that held the
// descriptor would make running the file fail with ETXTBSY.
func writeFile(path, content string, mode fs.FileMode) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(content), mode)
}

func tree(dir string) (string, error) {
	var out strings.Builder
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		fmt.Fprintf(&out, "%s %s", path[len(dir)+1:], info.Mode())
		switch {
		case info.Mode().IsRegular():
			var content []byte
			content, err = os.ReadFile(path)
			fmt.Fprintf(&out, " %.4x", sha256.Sum256(content))
		case info.Mode()&fs.ModeSymlink != 0:
			var target string
			target, err = os.Readlink(path)
			fmt.Fprintf(&out, " %s", target)
		}
		out.WriteByte('\n')
		return err
	})
	return out.String(), err
}
