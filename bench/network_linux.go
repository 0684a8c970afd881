package main

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	clientName = "bench-client"
	hostName   = "bench.test"
	hostAddr   = "203.0.113.1" // routed to this machine in the test network
	hostPort   = ":80"
	chunk      = 256 << 10
	fileSize   = 32 << 20
)

// serve starts the test host, which answers GET /N with N bytes. For GET /file/N they
// come from a file in dir by sendfile, as from nginx.
func serve(dir string) error {
	hosts, err := os.OpenFile("/etc/hosts", os.O_WRONLY|os.O_APPEND, 0) // the namespace's own
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(hosts, hostAddr, hostName)
	if err := errors.Join(err, hosts.Close()); err != nil {
		return err
	}
	l, err := net.Listen("tcp", hostAddr+hostPort)
	if err != nil {
		return err
	}
	data, file := make([]byte, chunk), filepath.Join(dir, "download")
	var mux http.ServeMux
	mux.HandleFunc("/{size}", sized(func(w io.Writer, most int64) (int64, error) {
		n, err := w.Write(data[:min(most, chunk)])
		return int64(n), err
	}))
	mux.HandleFunc("/file/{size}", sized(func(w io.Writer, most int64) (int64, error) {
		f, err := os.Open(file)
		if err != nil {
			return 0, err
		}
		defer f.Close()
		return io.CopyN(w, f, min(most, fileSize))
	}))
	go func() { _ = http.Serve(l, &mux) }() // clients report its end
	return os.WriteFile(file, make([]byte, fileSize), 0o600)
}

// sized answers with as many bytes as the path asks for.
func sized(send func(w io.Writer, most int64) (int64, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		left, err := strconv.ParseInt(r.PathValue("size"), 10, 64)
		w.Header().Set("Content-Length", fmt.Sprint(left))
		for left > 0 && err == nil {
			var sent int64
			sent, err = send(w, left)
			left -= sent
		}
	}
}

// downloadRow has the fastest ordinary client and server, so that little hides the proxy's cost.
func downloadRow(w *world) ([]contender, error) {
	dir, err := w.project("download")
	size := 2 << 30 / int64(w.fraction)
	by := func(route string, sandboxes []sandbox, flags ...string) []contender {
		for i := range sandboxes {
			sandboxes[i].name += route
		}
		curl := append([]string{"curl", "-fsSo", "/dev/null", "-w", "%{time_total}", fmt.Sprintf("http://%s/file/%d", hostName, size)}, flags...)
		return each(sandboxes, func(s sandbox) ([]float64, error) {
			seconds, err := printedSeconds(w.inside(s, dir, curl...))
			return []float64{seconds * 1000}, err
		})
	}
	return slices.Concat(
		by("", []sandbox{native()}),
		by(", CONNECT", append(w.ours(), w.theirs()...), "--proxytunnel"),
		by(", gateway", w.ours(), "--noproxy", "*"),
		by(", plain HTTP", w.ours()),
	), err
}

func printedSeconds(cmd *exec.Cmd) (float64, error) {
	_, out, err := timed(cmd)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSpace(out), 64)
}

func tunnelRow(w *world) ([]contender, error) {
	return w.fetchers("tunnel", 1, 2<<30/int64(w.fraction), func(seconds float64) float64 { return seconds * 1000 })
}

func connectionsRow(w *world) ([]contender, error) {
	count := max(1, 2000/w.fraction)
	return w.fetchers("connections", count, 100, func(seconds float64) float64 { return float64(count) / seconds })
}

// fetchers run the client, which times itself so that start-up is left out.
func (w *world) fetchers(project string, count int, size int64, figure func(seconds float64) float64) ([]contender, error) {
	dir, err := w.project(project)
	unaware := w.ours()
	for i, s := range unaware {
		unaware[i] = sandbox{name: s.name + ", gateway", prefix: append(s.prefix, "env", "-u", "HTTPS_PROXY")}
	}
	return each(slices.Concat([]sandbox{native()}, w.ours(), unaware, w.theirs()), func(s sandbox) ([]float64, error) {
		seconds, err := printedSeconds(w.inside(s, dir, clientName, fmt.Sprint(count), fmt.Sprint(size)))
		return []float64{figure(seconds)}, err
	}), err
}

// client takes a number of connections and the bytes to fetch over each, and
// prints the seconds that took.
func client(args []string) error {
	var count, size int64
	if _, err := fmt.Sscan(strings.Join(args, " "), &count, &size); err != nil {
		return err
	}
	proxy, err := url.Parse(os.Getenv("HTTPS_PROXY"))
	if err != nil {
		return err
	}
	reader := bufio.NewReaderSize(nil, chunk)
	start := time.Now()
	for range count {
		if err := fetch(proxy, reader, size); err != nil {
			return err
		}
	}
	fmt.Println(time.Since(start).Seconds())
	return nil
}

func fetch(proxy *url.URL, reader *bufio.Reader, size int64) error {
	target := hostName + hostPort
	address := proxy.Host
	if address == "" {
		address = target
	}
	conn, err := net.DialTimeout("tcp", address, time.Minute)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(5 * time.Minute)); err != nil {
		return err
	}
	reader.Reset(conn)
	if proxy.Host != "" {
		request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n"
		if password, ok := proxy.User.Password(); ok {
			request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)) + "\r\n"
		}
		if err := exchange(conn, reader, request); err != nil {
			return err
		}
	}
	if err := exchange(conn, reader, fmt.Sprintf("GET /%d HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n", size, hostName)); err != nil {
		return err
	}
	for ; size > 0 && err == nil; size -= chunk {
		_, err = reader.Discard(int(min(size, chunk)))
	}
	return err
}

// exchange sends a request's head, and reads that of a successful response.
func exchange(conn io.Writer, reader *bufio.Reader, request string) error {
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return err
	}
	line, err := reader.ReadString('\n')
	if err == nil && !strings.Contains(line, " 200") {
		return errors.New(strings.TrimSpace(line))
	}
	for err == nil && line != "\r\n" {
		line, err = reader.ReadString('\n')
	}
	return err
}
