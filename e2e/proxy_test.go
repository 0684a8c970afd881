package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// companyProxy is a parent proxy that tunnels to one test host and answers
// plain requests itself.
type companyProxy struct {
	port  int
	mu    sync.Mutex
	asked []string
}

func startCompanyProxy(t *testing.T, to *testbed.Host, login string) *companyProxy {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	return serveCompanyProxy(t, l, to, login)
}

func serveCompanyProxy(t *testing.T, l net.Listener, to *testbed.Host, login string) *companyProxy {
	t.Helper()
	p := &companyProxy{port: l.Addr().(*net.TCPAddr).Port}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.asked = append(p.asked, r.Method+" "+r.Host)
		p.mu.Unlock()
		switch {
		case login != "" && r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)):
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect:
			spliceTo(w, net.JoinHostPort(to.Addr.String(), "443"))
		default:
			fmt.Fprintln(w, "hello from the company")
		}
	})}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { server.Close() })
	return p
}

func spliceTo(w http.ResponseWriter, addr string) {
	server, err := net.Dial("tcp", addr)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}

func (p *companyProxy) want(t *testing.T, asked ...string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.asked, asked) {
		t.Errorf("the company's proxy was asked for %q; want %q", p.asked, asked)
	}
}

func TestProxyChainsToTheCompanysProxy(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl", "testnet")
	b := testbed.New(t)
	api, near, denied := b.Host("api"), b.Host("near"), b.Host("denied")
	company := startCompanyProxy(t, api, "me:hunter2")
	location := fmt.Sprintf("http://me:hunter2@127.0.0.1:%d", company.port)
	b.Setenv("HTTPS_PROXY", location)
	b.Setenv("http_proxy", location)
	b.Setenv("NO_PROXY", near.Name)

	b.Deadbolt("run", "--allow-host", api.Name, "--allow-host", near.Name,
		"curl", "-sSf", "https://"+api.Name, "http://"+api.Name, "https://"+near.Name).
		OK().Out("hello from api").Out("hello from the company").Out("hello from near")
	b.Deadbolt("run", "curl", "-sSf", "https://"+denied.Name, "http://"+denied.Name).Fails()
	company.want(t, "CONNECT "+api.Name+":443", "GET "+api.Name)
	b.Deadbolt("run", "-c", "env; cat /proc/*/environ /proc/*/cmdline; true").OK().Out("HTTPS_PROXY=").Lacks("hunter2")

	b.Setenv("HTTPS_PROXY", fmt.Sprintf("http://me:wrong@127.0.0.1:%d", company.port))
	b.Deadbolt("run", "--allow-host", api.Name, "curl", "-s", "https://"+api.Name).Fails().Err("valid user name and password")
}

func TestProxyChainsOverTLS(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl", "testnet")
	b := testbed.New(t)
	api, corp := b.Host("api"), b.Host("corp")
	config := &tls.Config{Certificates: []tls.Certificate{b.Certificate(corp.Name)}}
	company := serveCompanyProxy(t, tls.NewListener(corp.Listen(3128), config), api, "me:hunter2")
	curl := []string{"run", "--allow-host", api.Name, "curl", "-sSf", "https://" + api.Name, "http://" + api.Name}
	b.Setenv("ALL_PROXY", "https://me:hunter2@"+corp.Name+":3128")
	b.Deadbolt(curl...).OK().Out("hello from api").Out("hello from the company")
	b.Setenv("ALL_PROXY", "https://me:hunter2@"+corp.Addr.String()+":3128")
	b.Deadbolt(curl...).Fails().Err("parent proxy .*certificate")
	company.want(t, "CONNECT "+api.Name+":443", "GET "+api.Name)
}

func TestProxyHidesSettingsWithTheParentsPassword(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl", "testnet")
	b := testbed.New(t)
	api := b.Host("api")
	company := startCompanyProxy(t, api, "me:hunter2")
	const settings = `{"sandbox": {"network": {"parentProxy": {"https": "http://%s127.0.0.1:%d"}}}}`
	file := b.Write("~/.config/deadbolt/settings.json", fmt.Sprintf(settings, "me:hunter2@", company.port))
	b.Deadbolt("run", "--allow-host", api.Name, "curl", "-sSf", "https://"+api.Name).OK().Out("hello from api")
	company.want(t, "CONNECT "+api.Name+":443")
	b.Deadbolt("run", "cat", file).Fails().Err("ermission denied").Lacks("hunter2")

	b.Write(file, fmt.Sprintf(settings, "", company.port))
	b.Deadbolt("run", "cat", file).OK().Out("parentProxy")
}

func TestProxyUsesTheUsersOwnPort(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl", "testnet")
	b := testbed.New(t)
	api := b.Host("api")
	own := startCompanyProxy(t, api, "")
	settings := fmt.Sprintf(`{"sandbox": {"network": {"httpProxyPort": %d}}}`, own.port)
	b.Deadbolt("run", "--settings", settings, "curl", "-sSf", "https://"+api.Name).Fails().Err("not an approved host")
	b.Deadbolt("run", "--settings", settings, "--allow-host", api.Name, "curl", "-sSf", "https://"+api.Name).OK()
	own.want(t, "CONNECT "+api.Name+":443")
}
