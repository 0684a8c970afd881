// Package forwarded makes a reverse proxy of net/http fit to stand on the client's side.
package forwarded

import (
	"net/http/httputil"
	"slices"
)

// Keep puts back what ReverseProxy takes out of a request for a server's sake: the
// parts of the query that it cannot parse, and the headers of earlier proxies.
func Keep(p *httputil.ProxyRequest) {
	p.Out.URL.RawQuery = p.In.URL.RawQuery
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := p.In.Header[name]; ok {
			p.Out.Header[name] = slices.Clone(values)
		}
	}
}
