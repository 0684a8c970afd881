package main

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"time"
)

func init() {
	// hoard HOST:PORT: opens tunnels until one fails or stalls, and prints how many it got
	probes["hoard"] = func(args []string) error {
		proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
		if err != nil {
			return err
		}
		for held := range 1000 {
			conn, err := net.Dial("tcp", proxy.Host)
			if err == nil {
				defer conn.Close()
				if held > 0 {
					err = conn.SetDeadline(time.Now().Add(300 * time.Millisecond))
				}
				err = errors.Join(err, connectHandshake(conn, proxy.User, args[0]))
			}
			if err != nil {
				fmt.Println("hoarded", held, "until", err)
				return nil
			}
		}
		return errors.New("nothing ran out")
	}
}
