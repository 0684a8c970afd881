//go:build !unix

package fspath

import "os"

func isLink(p string) (bool, error) {
	info, err := os.Lstat(p)
	return err == nil && info.Mode()&os.ModeSymlink != 0, err
}

// Locked finds nothing here, where no sandbox runs.
func Locked(string) string { return "" }

// Writable leaves the answer to the attempt.
func Writable(string) bool { return true }
