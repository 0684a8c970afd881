//go:build !unix

package fspath

import (
	"io/fs"
	"os"
)

// No sandbox runs here, so nothing is planted or locked, and no owner counts.

func lstat(path string) answer { return statusOf(os.Lstat(path)) }

func stat(path string) answer { return statusOf(os.Stat(path)) }

func statusOf(info fs.FileInfo, err error) answer {
	if err != nil {
		return textOf("", err)
	}
	return answer{Info: Info{Mode: info.Mode()}}
}

func read(path string, limit int) (string, error) {
	content, err := os.ReadFile(path)
	return string(content[:min(len(content), limit)]), err
}

// Locked finds nothing here.
func Locked(string) string { return "" }

// Writable leaves the answer to the attempt.
func Writable(string) bool { return true }

// Executable does too.
func Executable(string) bool { return true }
