//go:build !linux

package fspath

// Here no stamp is relied on, and each look is repeated.

type stamp struct{ changed int64 }

func stampOf(string) stamp { return stamp{} }

func keepsChangeTimes(string) bool { return false }
