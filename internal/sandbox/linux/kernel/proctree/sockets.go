//go:build linux

package proctree

import (
	"bufio"
	"os"
	"strconv"
	"strings"
)

// Listening returns the TCP ports that are listened on in a process's network
// namespace, by the inode of the socket.
func Listening(pid int) map[uint64]uint16 {
	const localField, stateField, inodeField, listening = 1, 3, 9, "0A"
	ports := map[uint64]uint16{}
	for _, table := range [...]string{"tcp", "tcp6"} {
		f, err := os.Open("/proc/" + strconv.Itoa(pid) + "/net/" + table)
		if err != nil {
			continue // the process has gone, or there is no IPv6
		}
		lines := bufio.NewScanner(f)
		for lines.Scan(); lines.Scan(); {
			fields := strings.Fields(lines.Text())
			if len(fields) <= inodeField || fields[stateField] != listening {
				break // the listeners come first
			}
			_, hex, _ := strings.Cut(fields[localField], ":")
			port, _ := strconv.ParseUint(hex, 16, 16) // the kernel wrote both
			inode, _ := strconv.ParseUint(fields[inodeField], 10, 64)
			ports[inode] = uint16(port)
		}
		f.Close()
	}
	return ports
}
