package main

import (
	"bufio"
	"fmt"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func init() {
	probes["new-pty"] = newPTY
	// inject TEXT [high]: puts text in the input queue of the terminal on stdin
	probes["inject"] = func(args []string) error {
		request := uint(unix.TIOCSTI)
		if len(args) > 1 {
			request |= 1 << 32 // the kernel ignores these bits, and a filter must too
		}
		for _, c := range []byte(args[0]) {
			if err := unix.IoctlSetPointerInt(0, request, int(c)); err != nil {
				return err
			}
		}
		return nil
	}
}

func newPTY([]string) error {
	master, tty, err := pty.Open()
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(tty, "through the pty"); err != nil {
		return err
	}
	line, err := bufio.NewReader(master).ReadString('\n')
	fmt.Fprint(os.Stdout, line)
	return err
}
