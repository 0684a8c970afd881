package main

import (
	"bytes"
	"os/exec"
	"runtime"
	"strconv"
)

func init() {
	// fill MIB COMMAND…: uses that much memory for as long as the command runs
	probes["fill"] = func(args []string) error {
		size, err := strconv.Atoi(args[0])
		if err != nil {
			return err
		}
		defer runtime.KeepAlive(bytes.Repeat([]byte{1}, size<<20))
		return exec.Command(args[1], args[2:]...).Run()
	}
}
