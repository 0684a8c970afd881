//go:build darwin || linux

package macos

import (
	"encoding/binary"
	"slices"
	"strings"
)

// This file reads what macOS says about a process. The layouts are those of
// <sys/proc_info.h> and <sys/resource.h>, and the same on both processors.

const (
	descriptorInfoSize = 8   // struct proc_fdinfo
	socketInfoSize     = 792 // struct socket_fdinfo
	resourceUsageSize  = 96  // struct rusage_info_v0
)

// parseArguments reads kern.procargs2: a count, the program's path, padding, and
// then the arguments and the variables.
func parseArguments(block []byte) (args, env []string) {
	if len(block) < 4 {
		return nil, nil
	}
	_, rest, _ := strings.Cut(string(block[4:]), "\x00")
	words := strings.Split(strings.Trim(rest, "\x00"), "\x00")
	count := min(int(binary.LittleEndian.Uint32(block)), len(words))
	args, env = words[:count], words[count:]
	// A server that puts its state in the first one blanks the others.
	for len(args) > 0 && args[len(args)-1] == "" {
		args = args[:len(args)-1]
	}
	return args, env
}

func parseSocketDescriptors(list []byte) (fds []int) {
	const typeSocket = 2 // PROX_FDTYPE_SOCKET
	for info := range slices.Chunk(list, descriptorInfoSize) {
		if len(info) == descriptorInfoSize && binary.LittleEndian.Uint32(info[4:]) == typeSocket {
			fds = append(fds, int(binary.LittleEndian.Uint32(info)))
		}
	}
	return fds
}

func parseSocket(info []byte) (_ tcpSocket, isTCP bool) {
	const kind, remotePort, localPort, state = 256, 264, 268, 344 // soi_kind, insi_fport, insi_lport, tcpsi_state
	const kindTCP, stateListening = 2, 1
	if len(info) < socketInfoSize || binary.LittleEndian.Uint32(info[kind:]) != kindTCP {
		return tcpSocket{}, false
	}
	return tcpSocket{
		local: binary.BigEndian.Uint16(info[localPort:]), remote: binary.BigEndian.Uint16(info[remotePort:]),
		listening: binary.LittleEndian.Uint32(info[state:]) == stateListening,
	}, true
}

// parseFootprint returns what Activity Monitor calls memory, which leaves out clean
// pages of files and counts compressed ones.
func parseFootprint(usage []byte) int64 {
	const footprint = 72 // ri_phys_footprint
	if len(usage) < resourceUsageSize {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(usage[footprint:]))
}
