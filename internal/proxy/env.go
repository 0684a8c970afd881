package proxy

import (
	"cmp"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// RoutedEnv returns the usual proxy variables. They are enough where the
// programs that ignore them are served by Route.
func (p *Proxy) RoutedEnv(addr, token string) []string {
	location := proxyURL(addr, token)
	var env []string
	// ALL_PROXY is HTTP too: some clients fail at start on a SOCKS URL unless
	// an optional package is installed.
	for _, name := range [...]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		env = append(env, name+"="+location, strings.ToLower(name)+"="+location)
	}
	// Loopback means the sandbox's own servers, which the proxy cannot reach.
	const local = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
	env = append(env, "NO_PROXY="+local, "no_proxy="+local)
	// These tools prefer a proxy in their own configuration to the variables above, and
	// Yarn 2 and later read no others.
	for _, name := range [...]string{"npm_config_https_proxy", "YARN_HTTPS_PROXY", "CARGO_HTTP_PROXY"} {
		env = append(env, name+"="+location)
	}
	// With these, pip and Yarn ignore NO_PROXY and miss the sandbox's own servers. So they
	// are filled in only where the command's environment has left a blank for them.
	for _, name := range [...]string{"PIP_PROXY", "npm_config_proxy", "YARN_HTTP_PROXY"} {
		if slices.Contains(p.cfg.CommandEnv, name+"=") {
			env = append(env, name+"="+location)
		}
	}
	return env
}

// Env returns the variables that point programs at a proxy on addr, including
// those for Node, Java and git over SSH, which ignore the usual ones.
func (p *Proxy) Env(addr, token string) []string {
	getenv := project.Dirs{Env: p.cfg.CommandEnv}.Getenv
	env := append(p.RoutedEnv(addr, token), "NODE_USE_ENV_PROXY=1")
	// Java has no property for a proxy's password.
	if host, port, err := net.SplitHostPort(addr); err == nil && token == "" {
		options := "-Dhttp.proxyHost=" + host + " -Dhttp.proxyPort=" + port + " -Dhttps.proxyHost=" + host + " -Dhttps.proxyPort=" + port +
			" -Daether.connector.http.useSystemProperties=true" // Maven 3.9
		env = append(env, "JAVA_TOOL_OPTIONS="+strings.TrimSpace(getenv("JAVA_TOOL_OPTIONS")+" "+options))
	}
	if token != "" {
		// git would hand the password to the user's credential helper, to be kept for good.
		const name = "GIT_CONFIG_PARAMETERS"
		env = append(env, name+"="+strings.TrimSpace(getenv(name)+" 'http.proxyAuthMethod=basic' 'credential.http://"+addr+".helper='"))
	}
	if self, err := os.Executable(); err == nil && getenv("GIT_SSH") == "" {
		// git gives this to a shell; ssh expands % in the option and gives it to another.
		helper := strings.ReplaceAll(report.Quote(self), "%", "%%") + " " + helperArgument + " '%h' %p"
		ssh := cmp.Or(getenv("GIT_SSH_COMMAND"), "ssh") + " -o ControlPath=none -o " + report.Quote("ProxyCommand="+helper)
		env = append(env, "GIT_SSH_COMMAND="+ssh)
	}
	return env
}

func proxyURL(addr, token string) string {
	if token == "" {
		return "http://" + addr
	}
	return "http://deadbolt:" + token + "@" + addr
}
