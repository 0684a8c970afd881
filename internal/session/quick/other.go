//go:build !linux && !darwin

// Package quick has no session to join on this system.
package quick
