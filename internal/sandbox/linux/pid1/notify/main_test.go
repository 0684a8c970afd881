//go:build linux

package notify

import "runtime"

// Go never ends the main thread, so no test may put a filter on it.
func init() { runtime.LockOSThread() }
