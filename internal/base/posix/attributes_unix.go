//go:build linux || darwin

package posix

import "syscall"

// OwnAttributes returns this process's. No other thread may make a file meanwhile.
func OwnAttributes() Attributes {
	a := Attributes{Umask: syscall.Umask(0o077)}
	syscall.Umask(a.Umask)
	for _, resource := range [...]int{
		syscall.RLIMIT_CPU, syscall.RLIMIT_FSIZE, syscall.RLIMIT_DATA, syscall.RLIMIT_STACK, syscall.RLIMIT_CORE,
		syscall.RLIMIT_NOFILE, lockedMemory, syscall.RLIMIT_AS,
	} {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) == nil { // it fails only for an unknown resource
			a.Limits = append(a.Limits, Limit{Resource: resource, Soft: limit.Cur, Hard: limit.Max})
		}
	}
	return a
}
