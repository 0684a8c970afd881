package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func init() {
	probes["signals"] = signals
	probes["descriptors"] = descriptors
	// save-environ FILE
	probes["save-environ"] = func(args []string) error {
		return os.WriteFile(args[0], []byte(strings.Join(os.Environ(), "\x00")), 0o600)
	}
	// args ARG...: prints each, quoted
	probes["args"] = func(args []string) error {
		_, err := fmt.Printf("%q\n", args)
		return err
	}
}

// signals reports each signal and each line of input, until the input ends.
func signals([]string) error {
	caught, lines := make(chan os.Signal, 16), make(chan string)
	signal.Notify(caught, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGCONT)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			lines <- input.Text()
		}
	}()
	fmt.Println("ready")
	for {
		select {
		case sig := <-caught:
			fmt.Println(unix.SignalName(sig.(syscall.Signal)))
		case line, ok := <-lines:
			if !ok {
				return nil
			}
			fmt.Println("line", line)
		}
	}
}

// descriptors prints the numbers of those that the process inherited.
func descriptors([]string) error {
	for fd := range 1024 {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			fmt.Println(fd)
		}
	}
	return nil
}
