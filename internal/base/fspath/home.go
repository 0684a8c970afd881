package fspath

import (
	"path/filepath"
	"strings"
)

// ExpandHome replaces a leading "~" or "~/" as a shell would.
func ExpandHome(path, home string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}

// Absolute expands a path as it was typed in dir. It does not clean the path,
// since what a ".." means depends on the links before it.
func Absolute(path, dir, home string) string {
	if path = ExpandHome(path, home); filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}
