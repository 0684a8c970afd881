//go:build !linux

package builtin

// hideAliases has nothing to do where a disk is mounted in one place only.
func (b *builder) hideAliases() error { return nil }
