package inspect

import (
	"context"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func mirror(w http.ResponseWriter, request *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Content-Type", request.Header.Get("Content-Type"))
	_ = control.Flush()
	for buf := make([]byte, 32<<10); ; {
		n, err := request.Body.Read(buf)
		if _, _ = w.Write(buf[:n]); control.Flush() != nil || err != nil {
			return
		}
	}
}

// Each piece must come back before the next is sent.
func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	r := newRig(t)
	r.secret("TOKEN", token, policy.PartHeaders|policy.PartBody)
	r.start(mirror)
	r.bothVersions(func(c *http.Client) {
		for kind, piece := range map[string]string{"text/event-stream": "data: 1\n\n", "application/grpc": "\x00\x00\x00\x00\x02" + "\x01\x02"} {
			reader, writer := io.Pipe()
			response, err := c.Post("https://api.test", kind, reader)
			must(t, err)
			for range 3 {
				_, err = io.WriteString(writer, piece)
				must(t, err)
				got := make([]byte, len(piece))
				_, err = io.ReadFull(response.Body, got)
				must(t, err)
				equal(t, string(got), piece)
			}
			writer.Close()
			_, err = io.Copy(io.Discard, response.Body)
			must(t, err)
			response.Body.Close()
		}
	})
}

func TestGRPCMessageIsNotHeldBack(t *testing.T) {
	r := newRig(t)
	standIn := r.secret("TOKEN", token, policy.PartHeaders)
	head := "\x00\x00\x00\x00" + string(rune(len(token)+2))
	r.start(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		_, _ = io.WriteString(w, head+token+token[:2])
		_ = http.NewResponseController(w).Flush()
		<-request.Context().Done()
	})
	response, err := r.client(true).Get("https://api.test")
	must(t, err)
	defer response.Body.Close()
	got := make([]byte, len(head)+len(token)+2)
	_, err = io.ReadFull(response.Body, got)
	must(t, err)
	equal(t, string(got), head+standIn+token[:2])
}

func TestServerConnectionEndsWithItsTunnel(t *testing.T) {
	r := newRig(t)
	r.policy.Inspect.AllHosts.Value = true
	r.start(func(w http.ResponseWriter, request *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-request.Context().Done()
	})
	for range 10 {
		tunnel := r.tunnel("api.test:443")
		transport := &http.Transport{
			DialContext:     func(context.Context, string, string) (net.Conn, error) { return tunnel, nil },
			TLSClientConfig: &tls.Config{RootCAs: r.roots()}, ForceAttemptHTTP2: true,
		}
		response, err := (&http.Client{Transport: transport}).Get("https://api.test")
		must(t, err)
		tunnel.Close()
		response.Body.Close()
	}
	for deadline := time.Now().Add(idleTimeout / 3); r.open.Load() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d connections are still open", r.open.Load())
		}
	}
}

// BenchmarkTransfer sends 1 GiB up and then down, and reports the memory that
// client, proxy and server together have taken from the system.
func BenchmarkTransfer(b *testing.B) {
	const size = 1 << 30
	block := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	noise := func() io.Reader { return io.LimitReader(&cycle{block: block}, size) }
	for _, host := range []string{"spliced", "ruled", "api"} {
		b.Run(host, func(b *testing.B) {
			r := newRig(b)
			r.secret("TOKEN", token, policy.PartHeaders)
			r.policy.Inspect.Requests.Deny = []policy.RequestRule{r.rule("denyWrite", "ruled.test/x")}
			r.start(func(w http.ResponseWriter, request *http.Request) {
				n, _ := io.Copy(io.Discard, request.Body)
				w.Header().Set("Content-Length", strconv.FormatInt(n, 10))
				_, _ = io.Copy(w, noise())
			})
			b.SetBytes(2 * size)
			for b.Loop() {
				response, err := r.client(false).Post("https://"+host+".test", "", noise())
				must(b, err)
				n, err := io.Copy(io.Discard, response.Body)
				must(b, err)
				equal(b, n, size)
				response.Body.Close()
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys>>20), "MiB")
		})
	}
}

type cycle struct {
	block []byte
	at    int
}

func (c *cycle) Read(p []byte) (int, error) {
	n := copy(p, c.block[c.at:])
	c.at = (c.at + n) % len(c.block)
	return n, nil
}

func TestAnswerBeforeTheUploadEndsTheConnection(t *testing.T) {
	r := newRig(t)
	r.secret("TOKEN", token, policy.PartHeaders)
	r.start(func(w http.ResponseWriter, request *http.Request) {
		if _ = http.NewResponseController(w).EnableFullDuplex(); request.URL.Path == "/late" {
			_, _ = io.Copy(io.Discard, request.Body)
		}
	})
	for path, body := range map[string]string{"/early": "da", "/late": "data"} {
		conn := tls.Client(r.tunnel("api.test:443"), &tls.Config{ServerName: "api.test", RootCAs: r.roots()})
		_, _ = io.WriteString(conn, "PUT "+path+" HTTP/1.1\r\nHost: api.test\r\nContent-Length: 4\r\n\r\n"+body)
		equal(t, strings.Contains(readHead(t, conn), "Connection: close"), path == "/early")
	}
}
