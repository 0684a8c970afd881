package main

import "syscall"

func getpid32() int32

func init() {
	// getpid32: calls getpid as a 32-bit program would
	probes["getpid32"] = func([]string) error {
		if result := getpid32(); result < 0 {
			return syscall.Errno(-result)
		}
		return nil
	}
}
