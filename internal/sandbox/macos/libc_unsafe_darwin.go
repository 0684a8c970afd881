package macos

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These functions are reached without cgo in the way that golang.org/x/sys reaches
// all of libSystem: a dynamic import, and a jump in libc_darwin.s.

//go:cgo_import_dynamic libc_sandbox_check sandbox_check "/usr/lib/libSystem.B.dylib"
//go:cgo_import_dynamic libc_proc_pidinfo proc_pidinfo "/usr/lib/libSystem.B.dylib"
//go:cgo_import_dynamic libc_proc_pidfdinfo proc_pidfdinfo "/usr/lib/libSystem.B.dylib"
//go:cgo_import_dynamic libc_proc_pid_rusage proc_pid_rusage "/usr/lib/libSystem.B.dylib"

var sandboxCheckAddr, pidInfoAddr, pidFDInfoAddr, pidRusageAddr uintptr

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

// fill calls one of the two functions of libproc that take a buffer and its size as
// their fourth and fifth arguments, and returns the part that it has filled.
func fill(function uintptr, pid, second, third, size int) []byte {
	buffer := make([]byte, size)
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(&buffer[0])
	n, _, _ := syscall6(function, uintptr(pid), uintptr(second), uintptr(third), uintptr(unsafe.Pointer(&buffer[0])), uintptr(size), 0)
	return buffer[:min(max(int(int32(n)), 0), size)]
}

func listDescriptors(pid int) []byte {
	const listFDs = 1 // PROC_PIDLISTFDS
	for size := 256 * descriptorInfoSize; ; size *= 4 {
		if list := fill(pidInfoAddr, pid, listFDs, 0, size); len(list) < size {
			return list
		}
	}
}

func socketInfo(pid, fd int) []byte {
	const flavour = 3 // PROC_PIDFDSOCKETINFO
	return fill(pidFDInfoAddr, pid, fd, flavour, socketInfoSize)
}

func resourceUsage(pid int) []byte {
	const version = 0 // RUSAGE_INFO_V0
	usage := new([resourceUsageSize]byte)
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(usage)
	_, _, _ = syscall6(pidRusageAddr, uintptr(pid), version, uintptr(unsafe.Pointer(usage)), 0, 0, 0) // on failure it stays zero
	return usage[:]
}
