//go:build !linux

package threads

// WithSlack only runs start here.
func WithSlack(start func()) { start() }
