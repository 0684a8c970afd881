package proxy

import (
	"slices"
	"strings"
)

// Env returns the variables that point programs at a proxy on addr.
func (p *Proxy) Env(addr, token string) []string {
	location := "http://" + addr
	if token != "" {
		location = "http://deadbolt:" + token + "@" + addr
	}
	var env []string
	// ALL_PROXY is HTTP too: some clients fail at start on a SOCKS URL unless
	// an optional package is installed.
	for _, name := range [...]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		env = append(env, name+"="+location, strings.ToLower(name)+"="+location)
	}
	// Loopback means the sandbox's own servers, which the proxy cannot reach.
	const local = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
	env = append(env, "NO_PROXY="+local, "no_proxy="+local)
	// npm prefers a proxy in .npmrc to the variables above, but not to these.
	return append(env, "npm_config_proxy="+location, "npm_config_https_proxy="+location)
}

// Scrub returns env without the host's proxy variables. They are of no use
// inside, and may hold the parent proxy's password.
func Scrub(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		switch strings.TrimPrefix(strings.ToLower(name), "npm_config_") {
		case "proxy", "http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "grpc_proxy", "no_proxy":
			return true
		}
		return false
	})
}
