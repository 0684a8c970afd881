package inspect

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// absolute sends the proxy a request with a whole URL, and returns its status and body.
func (r *rig) absolute(method, location, authorization string) string {
	conn, err := net.Dial("tcp", r.addr)
	must(r.t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: other.test\r\nAuthorization: %s\r\n\r\n", method, location, authorization)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(r.t, err)
	if response.StatusCode != http.StatusOK {
		return fmt.Sprint(response.StatusCode)
	}
	return string(body)
}

func TestAbsoluteHTTPSURLsMeetTheSameRules(t *testing.T) {
	r := newRig(t)
	standIn := r.secret("TOKEN", token, policy.PartHeaders)
	r.policy.Inspect.Requests.Deny = []policy.RequestRule{r.rule("denyWrite", "api.test")}
	r.start(func(w http.ResponseWriter, request *http.Request) {
		got := request.Header.Get("Authorization")
		fmt.Fprint(w, request.TLS.ServerName, " ", request.Host, " ", got == token, " ", got)
	})
	equal(t, r.absolute("GET", "https://api.test/", standIn), "api.test api.test true "+standIn)
	equal(t, r.absolute("GET", "https://plain.test/", standIn), "plain.test plain.test false "+standIn)
	equal(t, r.absolute("DELETE", "https://api.test/", standIn), "403")
	equal(t, r.absolute("GET", "https://unlisted.example/", standIn), "403")
	equal(t, r.absolute("GET", "https://impostor.test/", standIn), "502")
	r.wantTold("cannot reach impostor.test:443: tls: failed to verify certificate")
	equal(t, r.absolute("GET", "ftp://api.test/", standIn), "400")
	equal(t, r.reached.Load(), 2)
}

func TestEarlierProxiesHeadersArrive(t *testing.T) {
	r := newRig(t)
	r.policy.Inspect.AllHosts.Value = true
	r.start(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, request.Header[request.URL.RawQuery])
	})
	r.bothVersions(func(c *http.Client) {
		for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port"} {
			equal(t, r.do(c, "GET", "https://api.test/?"+name, "", name, "mine").text, "[mine]")
			equal(t, r.do(c, "GET", "https://api.test/?"+name, "").text, "[]")
		}
	})
}

func TestChecksumsLastAsLongAsTheyAreTrue(t *testing.T) {
	names := []string{"X-Amz-Checksum-Crc64nvme", "X-Amz-Crc32", "X-Goog-Hash"}
	r := newRig(t)
	r.secret("TOKEN", token, policy.PartHeaders)
	r.start(func(w http.ResponseWriter, request *http.Request) {
		for _, name := range names {
			w.Header().Set(name, "sum")
		}
		if request.URL.Path == "/packed" {
			w.Header().Set("Content-Encoding", "gzip")
			gzip.NewWriter(w).Close()
		}
	})
	for path, want := range map[string]string{"/packed": "", "/plain": "sum"} {
		got := r.do(r.client(false), "GET", "https://api.test"+path, "", "Accept-Encoding", "gzip")
		for _, name := range names {
			equal(t, got.Header.Get(name), want)
		}
	}
}
