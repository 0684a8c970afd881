//go:build !linux

// Package early has no process to start ahead on this system.
package early

// Discard has nothing to end.
func Discard() {}
