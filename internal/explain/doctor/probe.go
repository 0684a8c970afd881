package doctor

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// ProbeFlag is the hidden flag of `deadbolt doctor` that runs Probe.
const ProbeFlag = "probe"

// Probe tries one action, and returns nil if it worked. The doctor runs it in
// this same binary, so that it needs no other program.
func Probe(args []string) error {
	args = append(args, "", "", "")
	switch action, arg := args[0], args[1]; action {
	case "write":
		return os.WriteFile(arg, []byte(greeting), 0o600)
	case "read":
		_, err := os.ReadFile(arg)
		return err
	case "files":
		return useFiles()
	case "env":
		if os.Getenv(arg) == "" {
			return errors.New(arg + " is not set")
		}
		return nil
	case "dial":
		return converse(arg, args[2], "")
	case "proxy":
		return throughProxy(arg)
	case "kill":
		return kill(arg)
	case "wait":
		time.Sleep(patience)
		return nil
	case "detach":
		return detach()
	default:
		return probeKernel(action)
	}
}

// converse sends a request and looks for the greeting in what comes back.
func converse(network, address, request string) error {
	conn, err := net.DialTimeout(network, address, patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	if request != "" {
		if _, err := io.WriteString(conn, request); err != nil {
			return err
		}
	}
	for lines := bufio.NewReader(conn); ; {
		line, err := lines.ReadString('\n')
		if line == greeting {
			return nil
		} else if err != nil || strings.HasPrefix(line, "HTTP/") && !strings.Contains(line, " 200") {
			return fmt.Errorf("no greeting, but %q", line)
		}
	}
}

func throughProxy(target string) error {
	proxy, err := url.Parse(os.Getenv("HTTPS_PROXY"))
	if err != nil {
		return err
	}
	request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n"
	if password, ok := proxy.User.Password(); ok {
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)) + "\r\n"
	}
	return converse("tcp", proxy.Host, request+"\r\n")
}

func kill(id string) error {
	pid, err := strconv.Atoi(id)
	if err != nil || pid <= 1 {
		return fmt.Errorf("bad process ID %q", id)
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return process.Kill()
}

// detach leaves a process behind that holds the standard output.
func detach() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "doctor", "--"+ProbeFlag, "wait")
	cmd.Stdout = os.Stdout
	return cmd.Start()
}
