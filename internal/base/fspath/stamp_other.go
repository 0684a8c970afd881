//go:build !linux

package fspath

// Here no stamp is relied on, and each look is repeated.

func stampOf(string) stamp { return stamp{} }

func keepsChangeTimes(string) bool { return false }
