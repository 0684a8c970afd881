package inspect

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// smallBody is how much of a body is held to learn its new length, or searched
// for a stand-in that was sent in vain.
const smallBody = 64 << 10

// withheld says why the real value of s may not go into this part of the
// request. It is empty if it may.
func (x *exchange) withheld(s mask.Secret, part policy.Parts) string {
	hosts := s.Mask.Hosts
	for _, c := range x.aws {
		if c.token == s && c.keyID.Mask != nil { // it goes wherever its key signs
			hosts = slices.Concat(hosts, c.keyID.Mask.Hosts)
		}
	}
	switch {
	case policy.FirstMatch(hosts, x.target) == nil:
		return "that host is not among its injectHosts"
	case x.scheme != "https" && !x.Policy.Credentials.Plaintext.Value:
		return "the request was not encrypted: use https://, or " + report.Set("credentials.allowPlaintextInject").String()
	case slices.ContainsFunc(x.aws, func(c awsCredential) bool { return c.secret == s }):
		return "an AWS secret key is only used for signing"
	case s.Mask.Into&part != 0:
		return ""
	}
	name := map[policy.Parts]string{policy.PartHeaders: "headers", policy.PartURL: "url", policy.PartBody: "body"}[part]
	return fmt.Sprintf("it stood in the %s: add %q to its injectInto", name, name)
}

// revealing returns the swaps from stand-in to real value for one part, or nil.
func (x *exchange) revealing(part policy.Parts, escape func(string) string) *mask.Replacer {
	var pairs []mask.Pair
	for _, s := range x.Secrets {
		if s.Mask.Into&part != 0 && x.withheld(s, part) == "" {
			pairs = append(pairs, mask.Pair{Old: s.StandIn, New: escape(s.Real)})
		}
	}
	if pairs == nil {
		return nil
	}
	return mask.NewReplacer(pairs)
}

func verbatim(s string) string { return s }

// inject puts the real values into a request.
func (x *exchange) inject(out *http.Request) error {
	signing, err := x.planSigning(out)
	if err != nil || signing.untouched {
		return err
	}
	if err := x.injectHeaders(out.Header); err != nil {
		return err
	}
	if signing.credential != nil {
		return x.sign(out, signing)
	}
	if reveal := x.revealing(policy.PartURL, mask.EscapeURL); reveal != nil {
		out.URL.RawQuery = reveal.Replace(out.URL.RawQuery)
		out.URL.RawPath = reveal.Replace(out.URL.EscapedPath())
		if out.URL.Path, err = url.PathUnescape(out.URL.RawPath); err != nil {
			return err
		}
	}
	return x.injectBody(out)
}

func (x *exchange) injectHeaders(header http.Header) error {
	reveal := x.revealing(policy.PartHeaders, verbatim)
	if reveal == nil {
		return nil
	}
	var logins []mask.Pair
	for name, values := range header {
		if repeated(name) {
			continue
		}
		for i, value := range values {
			values[i] = reveal.Replace(value)
			if !httpguts.ValidHeaderFieldValue(values[i]) {
				refused := x.refuse(http.StatusBadRequest, "a masked value in its "+name+" header has a line break or control character")
				refused.Remedy = report.Advise(`give that credential an "extract" pattern that finds just the secret`)
				return refused
			}
			if encoded, login := basicLogin(name, value); reveal.Replace(login) != login {
				revealed := base64.StdEncoding.EncodeToString([]byte(reveal.Replace(login)))
				values[i] = "Basic " + revealed
				logins = append(logins, mask.Pair{Old: revealed, New: encoded})
			}
		}
	}
	if logins != nil {
		x.conceal = mask.NewConcealer(append(logins, x.swaps...))
	}
	return nil
}

// repeated reports whether a header is one that carries no credential, and that
// servers reflect, show in their users' logs or store with an upload.
func repeated(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	for prefix := range strings.FieldsSeq("accept access-control- cache-control content- if- origin range referer user-agent " +
		"x-request-id x-correlation-id x-amz-meta- x-amz-tagging x-amz-website- x-goog-meta- x-ms-meta- x-ms-client-request-id") {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// basicLogin returns the "user:password" of a Basic header, encoded and decoded.
func basicLogin(name, value string) (encoded, login string) {
	scheme, encoded, _ := strings.Cut(value, " ")
	if name != "Authorization" || !strings.EqualFold(scheme, "Basic") {
		return "", ""
	}
	encoded = strings.TrimSpace(encoded)
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return "", ""
	}
	return encoded, string(decoded)
}

func (x *exchange) injectBody(out *http.Request) error {
	escape := verbatim
	switch kind := strings.ToLower(out.Header.Get("Content-Type")); {
	case strings.HasPrefix(kind, "application/x-www-form-urlencoded"):
		escape = mask.EscapeURL
	case strings.Contains(kind, "json"):
		escape = mask.EscapeJSON
	}
	reveal := x.revealing(policy.PartBody, escape)
	if reveal == nil || out.Body == nil || out.Header.Get("Content-Encoding") != "" {
		return nil
	}
	body := reveal.Reader(out.Body)
	switch {
	case reveal.KeepsLength() || out.ContentLength < 0:
	case out.ContentLength > smallBody:
		out.ContentLength = -1
	default: // token endpoints often refuse a chunked body
		data, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		body, out.ContentLength = bytes.NewReader(data), int64(len(data))
	}
	out.Body = readCloser{body, out.Body}
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// explainStandIns tells the user when a stand-in leaves as it is, since all
// that the command will learn is that its credential was refused.
func (x *exchange) explainStandIns(out *http.Request) {
	if len(x.Secrets) == 0 {
		return
	}
	for name, values := range out.Header {
		for _, value := range values {
			_, login := basicLogin(name, value)
			x.explainPart(policy.PartHeaders, name, value+" "+login)
		}
	}
	x.explainPart(policy.PartURL, "", out.URL.RequestURI())
	if out.Body != nil {
		out.Body = readCloser{io.TeeReader(out.Body, &bodyWatch{x: x}), out.Body}
	}
}

func (x *exchange) explainPart(part policy.Parts, header, text string) {
	for _, s := range x.Secrets {
		if !strings.Contains(text, s.StandIn) {
			continue
		}
		why := x.withheld(s, part)
		if why == "" && repeated(header) {
			why = "it stood in a header that servers repeat or store, such as User-Agent, Origin or Content-Type"
		}
		if why != "" {
			x.noticeOnce(fmt.Sprintf("%s got only the stand-in for %s (%s): %s", x.target, s.Mask.Name, s.Mask.Source, why))
		}
	}
}

// bodyWatch explains the stand-ins in the start of a body.
type bodyWatch struct {
	x    *exchange
	seen strings.Builder
}

func (w *bodyWatch) Write(p []byte) (int, error) {
	if from := w.seen.Len(); from < smallBody {
		w.seen.Write(p)
		for _, s := range w.x.Secrets { // one may have begun in the last piece
			from = min(from, w.seen.Len()-len(p)-len(s.StandIn))
		}
		w.x.explainPart(policy.PartBody, "", w.seen.String()[max(from, 0):])
	}
	return len(p), nil
}
