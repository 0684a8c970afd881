package main

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
)

func init() {
	// tunnel connect|socks HOST:PORT: as dial, through the proxy. The host is
	// sent unchecked, and may have Go's escapes.
	probes["tunnel"] = func(args []string) error {
		proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
		if err != nil {
			return err
		}
		target, err := strconv.Unquote(`"` + args[1] + `"`)
		if err != nil {
			return err
		}
		conn, err := net.Dial("tcp", proxy.Host)
		if err != nil {
			return err
		}
		handshake := connectHandshake
		if args[0] == "socks" {
			handshake = socksHandshake
		}
		if err := handshake(conn, proxy.User, target); err != nil {
			return fmt.Errorf("no tunnel: %w", err)
		}
		return converse(conn)
	}
}

// oneByte keeps a bufio.Reader from reading past the handshake.
type oneByte struct{ io.Reader }

func (r oneByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:1]) }

func connectHandshake(conn net.Conn, user *url.Userinfo, target string) error {
	request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n"
	if password, ok := user.Password(); ok {
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return err
	}
	reader := bufio.NewReader(oneByte{conn})
	line, err := reader.ReadString('\n')
	if err == nil && !strings.Contains(line, " 200") {
		return errors.New(line)
	}
	for err == nil && line != "\r\n" {
		line, err = reader.ReadString('\n')
	}
	return err
}

func socksHandshake(conn net.Conn, user *url.Userinfo, target string) error {
	counted := func(s string) string { return string([]byte{byte(len(s))}) + s }
	colon := strings.LastIndexByte(target, ':')
	port, err := strconv.ParseUint(target[colon+1:], 10, 16)
	if err != nil {
		return err
	}
	type step struct {
		send          string
		length, field int // of the reply, and what its second byte must be
	}
	steps := []step{{"\x05\x01\x00", 2, 0}}
	if password, ok := user.Password(); ok {
		steps = []step{{"\x05\x01\x02", 2, 2}, {"\x01" + counted(user.Username()) + counted(password), 2, 0}}
	}
	request := "\x05\x01\x00\x03" + counted(target[:colon]) + string(binary.BigEndian.AppendUint16(nil, uint16(port)))
	for _, s := range append(steps, step{request, 10, 0}) {
		if _, err := io.WriteString(conn, s.send); err != nil {
			return err
		}
		reply := make([]byte, s.length)
		if _, err := io.ReadFull(conn, reply); err != nil {
			return err
		}
		if int(reply[1]) != s.field {
			return fmt.Errorf("SOCKS reply %d", reply[1])
		}
	}
	return nil
}
