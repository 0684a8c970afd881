package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

func init() {
	// dial NETWORK ADDRESS: sends stdin, half-closes and prints the reply; uses no proxy
	probes["dial"] = func(args []string) error {
		conn, err := net.DialTimeout(args[0], args[1], time.Minute)
		if err != nil {
			return err
		}
		if args[0] == "udp" || args[0] == "unixgram" {
			_, err = io.Copy(conn, os.Stdin)
			return err
		}
		return converse(conn)
	}
	// get URL: prints the body; obeys the proxy variables
	probes["get"] = func(args []string) error {
		// Unlike the default transport, this one has no deadlines for a slow machine to miss.
		client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}}
		response, err := client.Get(args[0])
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if _, err = io.Copy(os.Stdout, response.Body); err == nil && response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return err
	}
	// lookup NAME: prints the addresses
	probes["lookup"] = func(args []string) error {
		addrs, err := net.LookupHost(args[0])
		fmt.Println(addrs)
		return err
	}
}

func converse(conn net.Conn) error {
	go func() {
		_, _ = io.Copy(conn, os.Stdin) // a failure shows on the reading side
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}()
	_, err := io.Copy(struct{ io.Writer }{os.Stdout}, conn)
	return err
}
