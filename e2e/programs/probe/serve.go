package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
)

func init() {
	// serve NETWORK ADDRESS COMMAND…: answers "inside" for as long as the command
	// runs. A datagram socket prints its first datagram afterwards.
	probes["serve"] = func(args []string) error {
		cmd := exec.Command(args[2], args[3:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		if args[0] == "unixgram" {
			return serveDatagram(args[1], cmd)
		}
		l, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		defer l.Close()
		go func() {
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				fmt.Fprintln(conn, "inside")
				conn.Close()
			}
		}()
		return cmd.Run()
	}
}

func serveDatagram(addr string, cmd *exec.Cmd) error {
	conn, err := net.ListenPacket("unixgram", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := cmd.Run(); err != nil {
		return err
	}
	buf := make([]byte, 1024)
	n, _, err := conn.ReadFrom(buf)
	fmt.Print(string(buf[:n]))
	return err
}
