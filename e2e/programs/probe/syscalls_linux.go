package main

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func init() {
	// syscall NUMBER[,ARG...]...: makes each call, and prints "ok" or its errno
	probes["syscall"] = func(calls []string) error {
		for _, call := range calls {
			var words [7]uintptr
			for i, word := range strings.Split(call, ",") {
				n, err := strconv.ParseUint(word, 0, 64)
				if err != nil {
					return err
				}
				words[i] = uintptr(n)
			}
			if _, _, errno := unix.Syscall6(words[0], words[1], words[2], words[3], words[4], words[5], words[6]); errno != 0 {
				fmt.Println(unix.ErrnoName(errno))
			} else {
				fmt.Println("ok")
			}
		}
		return nil
	}
	// send-from-pair PATH: sends to a datagram socket without connecting to it
	probes["send-from-pair"] = func(args []string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("from a pair"), 0, &unix.SockaddrUnix{Name: args[0]})
	}
}
