//go:build !unix

package fspath

// Locked finds nothing here, where no sandbox runs.
func Locked(string) string { return "" }

// Writable leaves the answer to the attempt.
func Writable(string) bool { return true }
