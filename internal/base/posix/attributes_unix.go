//go:build linux || darwin

package posix

import "golang.org/x/sys/unix"

// OwnAttributes returns this process's. No other thread may make a file meanwhile.
func OwnAttributes() Attributes {
	a := Attributes{Umask: unix.Umask(0o077)}
	unix.Umask(a.Umask)
	for _, resource := range [...]int{
		unix.RLIMIT_CPU, unix.RLIMIT_FSIZE, unix.RLIMIT_DATA, unix.RLIMIT_STACK, unix.RLIMIT_CORE,
		unix.RLIMIT_NOFILE, unix.RLIMIT_MEMLOCK, unix.RLIMIT_AS,
	} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil { // it fails only for an unknown resource
			a.Limits = append(a.Limits, Limit{Resource: resource, Soft: limit.Cur, Hard: limit.Max})
		}
	}
	return a
}
