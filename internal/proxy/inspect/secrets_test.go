package inspect

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
)

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

func TestRealValueGoesOnlyWhereItMay(t *testing.T) {
	for _, plaintext := range []bool{false, true} {
		r := newRig(t)
		r.policy.Inspect.AllHosts.Value, r.policy.Credentials.Plaintext.Value = true, plaintext
		standIn := r.secret("TOKEN", token, policy.PartHeaders)
		seen := make(chan string, 2)
		r.start(func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			seen <- request.Header.Get("Authorization") + request.URL.RawQuery + string(body)
			if request.URL.Path == "/moved" {
				http.Redirect(w, request, "https://sub.api.test/?"+token, http.StatusFound)
			}
		})
		r.bothVersions(func(c *http.Client) {
			for address, want := range map[string]string{
				"https://api.test": token, "https://other.test": standIn, "http://other.test": standIn,
				"http://api.test": map[bool]string{true: token, false: standIn}[plaintext],
			} {
				r.do(c, "GET", address, "", "Authorization", "Bearer "+standIn)
				equal(t, <-seen, "Bearer "+want)
				r.do(c, "GET", address, "", "Authorization", basic("me:"+standIn))
				equal(t, <-seen, basic("me:"+want))
			}
			r.do(c, "POST", "https://api.test?"+standIn, standIn)
			equal(t, <-seen, standIn+standIn)
			r.do(c, "GET", "https://api.test/moved", "", "Authorization", standIn)
			equal(t, <-seen+" "+<-seen, token+" "+standIn+standIn)
			equal(t, r.do(c, "TRACE", "https://api.test", "").StatusCode, 405)
		})
		r.wantTold("other.test:443 got only the stand-in for TOKEN", "not among its injectHosts", `add "body" to its injectInto`, `add "url"`)
	}
}

func TestInjectionIntoURLAndBodyEscapes(t *testing.T) {
	const value = `a&b "c"/d`
	r := newRig(t)
	standIn := r.secret("KEY", value, policy.PartURL|policy.PartBody)
	r.start(func(w http.ResponseWriter, request *http.Request) {
		var got string
		if request.Header.Get("Content-Type") == "application/json" {
			_ = json.NewDecoder(request.Body).Decode(&got)
		} else {
			got = request.PostFormValue("k")
		}
		fmt.Fprint(w, got == value, request.URL.Query().Get("k") == value, request.URL.Path == "/"+value, request.ContentLength > 0)
	})
	c, address := r.client(false), "https://api.test/"+standIn+"?k="+standIn
	equal(t, r.do(c, "POST", address, `"`+standIn+`"`, "Content-Type", "application/json").text, "true true true true")
	form := "k=" + standIn + "&pad=" + strings.Repeat("x", smallBody)
	equal(t, r.do(c, "POST", address, form, "Content-Type", "application/x-www-form-urlencoded").text, "true true true false")
}

func TestValueWithALineBreakIsNotPutIntoAHeader(t *testing.T) {
	r := newRig(t)
	standIn := r.secret("FILE", token+"\nX-Other: 1", policy.PartHeaders)
	r.start(nothing)
	equal(t, r.do(r.client(true), "GET", "https://api.test", "", "X-Key", standIn).StatusCode, 400)
	r.wantTold("line break", "extract")
}

func TestHeadersThatServersRepeatKeepTheStandIn(t *testing.T) {
	r := newRig(t)
	standIn := r.secret("TOKEN", token, policy.PartHeaders)
	r.start(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprintf(w, "%x", request.Header.Get(request.URL.RawQuery))
	})
	for name, want := range map[string]string{
		"User-Agent": standIn, "Access-Control-Request-Headers": standIn, "X-Amz-Meta-Note": standIn, "Content_Disposition": standIn,
		"Cookie": token, "Private-Token": token,
	} {
		equal(t, r.do(r.client(true), "GET", "https://api.test?"+name, "", name, standIn).text, fmt.Sprintf("%x", want))
	}
	r.wantTold("got only the stand-in for TOKEN", "servers repeat or store")
}

func TestStandInInAStreamedBodyIsExplained(t *testing.T) {
	r := newRig(t)
	standIn := r.secret("TOKEN", token, policy.PartHeaders)
	r.start(func(_ http.ResponseWriter, request *http.Request) { _, _ = io.Copy(io.Discard, request.Body) })
	response, err := r.client(false).Post("https://api.test", "text/plain", iotest.OneByteReader(strings.NewReader("key="+standIn)))
	must(t, err)
	response.Body.Close()
	r.wantTold(`add "body" to its injectInto`)
}

// echo repeats the Authorization header in every place that a response has.
func echo(w http.ResponseWriter, request *http.Request) {
	value, encoding := request.Header.Get("Authorization"), request.URL.Query().Get("encoding")
	w.Header().Set("Link", value)
	w.WriteHeader(http.StatusEarlyHints)
	w.Header().Set("X-"+token, "1")
	w.Header().Set("Trailer", "Announced")
	var body io.Writer = w
	switch encoding {
	case "gzip":
		body = gzip.NewWriter(w)
	case "deflate":
		body = zlib.NewWriter(w)
	case "Deflate":
		body, _ = flate.NewWriter(w, flate.BestSpeed)
	}
	if encoding != "" {
		w.Header().Set("Content-Encoding", encoding)
	}
	for _, b := range []byte("<" + value + ">") {
		_, _ = body.Write([]byte{b})
		_ = http.NewResponseController(w).Flush()
	}
	if packer, ok := body.(io.Closer); ok {
		packer.Close()
	}
	w.Header().Set("Announced", value)
	w.Header().Set(http.TrailerPrefix+"Late", value)
}

func TestEchoShowsTheStandIn(t *testing.T) {
	for _, value := range []string{token, "short:pw/+1"} {
		r := newRig(t)
		standIn := r.secret("TOKEN", value, policy.PartHeaders)
		r.secret("OTHER", token, policy.PartHeaders)
		r.start(echo)
		r.bothVersions(func(c *http.Client) {
			for _, sent := range []string{"Bearer " + standIn, basic("u:" + standIn), basic(standIn + ":")} {
				for _, encoding := range []string{"", "gzip", "deflate", "Deflate"} {
					got := r.do(c, "GET", "https://api.test/?encoding="+encoding, "", "Authorization", sent)
					equal(t, got.text, "<"+sent+">")
					equal(t, got.Header.Get("Link")+got.Header.Get("Content-Encoding")+got.Header.Get("X-"+token), sent)
					equal(t, got.Trailer.Get("Announced")+got.Trailer.Get("Late"), sent+sent)
				}
			}
			got := r.do(c, "GET", "https://api.test/?encoding=br", "", "Authorization", standIn)
			equal(t, got.StatusCode == http.StatusBadGateway && !strings.Contains(got.text, value), true)

			var hint string
			trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error { hint = h.Get("Link"); return nil }}
			request, _ := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), trace), http.MethodGet, "https://api.test", nil)
			request.Header.Set("Authorization", standIn)
			response, err := c.Do(request)
			must(t, err)
			response.Body.Close()
			equal(t, hint, standIn)
		})
	}
}

func TestLengthSurvivesAndCompressionIsNarrowed(t *testing.T) {
	r := newRig(t)
	standIn := r.secret("TOKEN", token, policy.PartHeaders)
	r.start(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, token+request.Header.Get("Accept-Encoding"))
	})
	got := r.do(r.client(false), "GET", "https://api.test", "", "Accept-Encoding", "br, zstd, gzip")
	equal(t, got.text, standIn+"gzip")
	equal(t, got.ContentLength, int64(len(got.text)))
	equal(t, r.do(r.client(true), "GET", "https://api.test", "", "Accept-Encoding", "gzip", "Range", "bytes=1-").text, standIn+"identity")
}

func TestMalformedAnswerIsNotQuoted(t *testing.T) {
	r := newRig(t)
	r.secret("TOKEN", token, policy.PartHeaders)
	r.raw = func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, token[:30]+"\r\n\r\n")
	}
	r.start(nothing)
	got := r.do(r.client(false), "GET", "http://api.test:81", "")
	equal(t, got.StatusCode == http.StatusBadGateway && !strings.Contains(got.text, token[:30]), true)
	r.wantTold("cannot reach api.test:81")
	equal(t, strings.Contains(r.told.String(), token[:30]), false)
}

func frame(first byte, payload string) string {
	var s concealedSocket
	s.emit(first, []byte(payload))
	return string(s.out)
}

func TestWebSocket(t *testing.T) {
	r := newRig(t)
	standIn := r.secret("TOKEN", token, policy.PartHeaders)
	long := strings.Repeat("x", 32<<10-10)
	r.start(func(w http.ResponseWriter, request *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		key := request.Header.Get("X-Key")
		fmt.Fprintf(conn, "HTTP/1.1 101 %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nX-Real: %t %s\r\nX-Offer: [%s]\r\n\r\n",
			key, key == token, key, request.Header.Get("Sec-WebSocket-Extensions"))
		fmt.Fprint(conn, frame(0x81, "ends as it begins: gh"))
		line, _ := buffered.ReadString('\n')
		fmt.Fprint(conn, frame(0x01, key[:9]), frame(0x89, key), frame(0x80, key[9:]+line), frame(0x82, long+key+long+long), frame(0x81, ""))
		fmt.Fprint(conn, frame(0xc1, key))
	})
	conn := tls.Client(r.tunnel("api.test:443"), &tls.Config{ServerName: "api.test", RootCAs: r.roots()})
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Extensions: permessage-deflate\r\nX-Key: %s\r\n\r\n", standIn)
	if head := readHead(t, conn); strings.Contains(head, token) || !strings.Contains(head, "true "+standIn) || !strings.Contains(head, "[]") {
		t.Fatal(head)
	}
	next := func() (message string) {
		for {
			first, length, err := readFrameHead(conn)
			must(t, err)
			payload := make([]byte, length)
			_, err = io.ReadFull(conn, payload)
			must(t, err)
			if message += fmt.Sprintf("%.*s%s", int(min(first&frameOpcode, 1)), fmt.Sprint(first&frameOpcode), payload); first&frameFinal != 0 {
				return message
			}
		}
	}
	equal(t, next(), "1ends as it begins: gh")
	fmt.Fprint(conn, "up\n")
	for _, want := range []string{"9" + standIn, "1" + standIn + "up\n", "2" + long + standIn + long + long, "1"} {
		equal(t, next() == want, true)
	}
	rest, _ := io.ReadAll(conn)
	equal(t, string(rest), "")
}

func FuzzConcealedSocket(f *testing.F) {
	f.Add([]byte(frame(0x01, "sec") + frame(0x80, "ret") + frame(0x88, "secret")))
	conceal := mask.NewReplacer([]mask.Pair{{Old: "secret", New: "0123456789"}})
	f.Fuzz(func(t *testing.T, frames []byte) {
		out, _ := io.ReadAll(newConcealedSocket(struct {
			io.Reader
			io.WriteCloser
		}{Reader: bytes.NewReader(frames)}, conceal))
		for src := bytes.NewBuffer(out); src.Len() > 0; {
			_, length, err := readFrameHead(src)
			if err != nil || length > uint64(src.Len()) || bytes.Contains(src.Next(int(length)), []byte("secret")) {
				t.Fatalf("%q became %q", frames, out)
			}
		}
	})
}
