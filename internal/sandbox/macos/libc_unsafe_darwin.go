package macos

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sandbox_check is reached without cgo in the way that golang.org/x/sys reaches
// all of libSystem: a dynamic import, and a jump to it in libc_darwin.s.

//go:cgo_import_dynamic libc_sandbox_check sandbox_check "/usr/lib/libSystem.B.dylib"

var sandboxCheckAddr uintptr

//go:linkname syscall6 syscall.syscall6
func syscall6(fn, a1, a2, a3, a4, a5, a6 uintptr) (r1, r2 uintptr, err syscall.Errno)

// checkLookup asks whether the process may look up a Mach service: 0 if so, 1
// if not, and -1 on an error.
func checkLookup(pid int, service string) int32 {
	const filterGlobalName, noReport = 2, 0x40000000
	operation, name := cString("mach-lookup"), cString(service)
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(operation)
	pinned.Pin(name)
	// The fourth argument is variadic. syscall6 also puts that one on the
	// stack, where arm64 expects it, as it does for openat.
	result, _, _ := syscall6(sandboxCheckAddr, uintptr(pid), uintptr(unsafe.Pointer(operation)),
		filterGlobalName|noReport, uintptr(unsafe.Pointer(name)), 0, 0)
	return int32(result)
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

func descriptorPath(fd uintptr) string {
	path := new([unix.PathMax]byte)
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(path)
	if _, err := unix.FcntlInt(fd, unix.F_GETPATH, int(uintptr(unsafe.Pointer(path)))); err != nil {
		return ""
	}
	return unix.ByteSliceToString(path[:])
}
