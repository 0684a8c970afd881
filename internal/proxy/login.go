package proxy

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// An HTTP parent reads a plain request, the login included, and may answer it
// itself. Its answer can quote the request: by design for TRACE, and in the
// error pages of common proxies.

const maxErrorPage = 256 << 10

var errTrace = errors.New("TRACE is not sent to it, since the answer would show its password")

func basicToken(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// askParent sends a plain request through an HTTP parent, whose login user may be nil.
func (p *Proxy) askParent(r *http.Request, user *url.Userinfo) (*http.Response, error) {
	if user != nil && (strings.EqualFold(r.Method, http.MethodTrace) || strings.EqualFold(r.Method, "TRACK")) {
		return nil, errTrace
	}
	resp, err := p.transport().RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if err := screenAnswer(resp, user); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// screenAnswer returns an error in place of an error page that holds the login.
func screenAnswer(resp *http.Response, user *url.Userinfo) error {
	if resp.StatusCode == http.StatusProxyAuthRequired {
		return statusError(resp.StatusCode)
	}
	if user == nil || resp.StatusCode < http.StatusBadRequest {
		return nil
	}
	page, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorPage))
	if err != nil {
		return err
	}
	if quotes(fmt.Sprint(resp.Header)+string(page), basicToken(user)) {
		return fmt.Errorf("%w, in a page that shows its password", statusError(resp.StatusCode))
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(page), resp.Body), resp.Body}
	return nil
}

// quotes looks for the longest part of the token that HTML and URLs leave unescaped.
func quotes(text, token string) bool {
	parts := strings.FieldsFunc(token, func(r rune) bool { return r == '+' || r == '/' || r == '=' })
	return strings.Contains(text, slices.MaxFunc(append(parts, ""), func(a, b string) int { return len(a) - len(b) }))
}

// hasParentAt reports whether a parent proxy is expected on a port of the host's
// loopback. Whoever listens there gets its login, and all that is sent through it.
func (p *Proxy) hasParentAt(port uint16) bool {
	return slices.ContainsFunc(p.parents.byProtocol[:], func(through parent) bool {
		if through.url == nil {
			return false
		}
		t, err := policy.ParseTarget(through.url.Host)
		return err == nil && t.Loopback() && t.Port == port
	})
}
