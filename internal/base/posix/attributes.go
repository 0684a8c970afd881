// Package posix is about what a process inherits, its signals, and how it ends. It is
// used before most packages are initialised, and must not import os.
package posix

// Attributes are what a process inherits from its parent besides its directory,
// environment and descriptors. A command in a session is no child of its caller,
// so they travel with it.
type Attributes struct {
	Umask  int
	Limits []Limit
}

// Limit is one resource limit, as in getrlimit(2).
type Limit struct {
	Resource   int
	Soft, Hard uint64
}
