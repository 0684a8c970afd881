//go:build !linux

// Package threads has work to do only on Linux, which counts threads against the
// user's limit on processes.
package threads

// Reserve does nothing here.
func Reserve(_, _ int) error { return nil }
