package proxy

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestEveryProtocolObeysTheLists(t *testing.T) {
	for _, scheme := range []string{"http", "socks5"} {
		deny := hostRules(t, "bad.ok.test")
		deny[0].Reason, deny[0].Source = "use the mirror", policy.Source{File: "s.json", Line: 3}
		f := newFixture(t, Config{Network: policy.Network{Deny: deny}}, "*.ok.test")
		f.serveHTTP(80, sayHost)
		client := f.client(scheme, nil)
		for _, host := range []string{"other.test", "bad.ok.test", "ok.test", "2130706433"} {
			if got := get(client, "http://"+host+"/"); strings.HasPrefix(got, "200") {
				t.Errorf("%s reached %s", scheme, host)
			}
			f.wantStatus(host+":80", http.StatusForbidden)
		}
		f.wantNone("lookup", "dial")
		f.want("denial", "other.test:80: not an approved host\n  to allow it: deadbolt allow host other.test\n")
		f.want("denial", "denied by deniedDomains bad.ok.test: use the mirror (s.json:3)")
		f.want("denial", "2130706433:80: malformed")
		contains(t, get(client, "http://a.ok.test/x"), "200 a.ok.test/x")
		f.wantStatus("A.ok.test.:80", http.StatusOK)
	}
}

func TestToken(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveHTTP(80, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("[" + r.Header.Get("Proxy-Authorization") + "]"))
	})
	f.start("secret")
	f.wantStatus("a.test:80", http.StatusProxyAuthRequired)
	for _, user := range []*url.Userinfo{nil, url.UserPassword("secret", "wrong")} {
		contains(t, get(f.client("http", user), "http://a.test/"), "407")
		contains(t, get(f.client("socks5", user), "http://a.test/"), "authentication")
	}
	f.wantNone("lookup", "denial")
	location, _ := url.Parse(strings.TrimPrefix(f.proxy.Env(f.addr, "secret")[0], "HTTP_PROXY="))
	for _, scheme := range []string{"http", "socks5"} {
		contains(t, get(f.client(scheme, location.User), "http://a.test/"), "200 []")
	}
	if _, err := requestConnect(f.send(""), location.User, policy.Target{Host: "a.test", Port: 80}); err != nil {
		t.Error(err)
	}
}

func TestQuestionsAreSharedSerialAndRemembered(t *testing.T) {
	var open, asked atomic.Int32
	proceed := make(chan struct{})
	f := newFixture(t, Config{Ask: func(_ context.Context, target policy.Target) bool {
		if open.Add(1) > 1 {
			t.Error("two questions at once")
		}
		defer open.Add(-1)
		asked.Add(1)
		<-proceed
		return target.Host == "yes.test"
	}}, "listed.test")
	f.serveTCP(443, echo)
	waiting := map[net.Conn]int{}
	for range 10 {
		waiting[f.send(connectRequest("yes.test:443"))] = http.StatusOK
		waiting[f.send(connectRequest("no.test:443"))] = http.StatusForbidden
	}
	f.wantStatus("listed.test:443", http.StatusOK) // an open question holds up nobody else
	if lookups := f.seen("lookup"); !slices.Equal(lookups, []string{"listed.test"}) {
		t.Errorf("looked up %q before the answer", lookups)
	}
	close(proceed)
	for conn, want := range waiting {
		if got := readStatus(t, conn); got != want {
			t.Errorf("status %d; want %d", got, want)
		}
	}
	f.wantStatus("yes.test:443", http.StatusOK)
	f.wantStatus("no.test:443", http.StatusForbidden)
	if asked.Load() != 2 {
		t.Errorf("asked %d times; want 2", asked.Load())
	}

	// Rules outrank remembered answers, both ways.
	if err := f.proxy.SetRules(policy.Network{Allow: hostRules(t, "no.test"), Deny: hostRules(t, "yes.test")}); err != nil {
		t.Fatal(err)
	}
	f.wantStatus("yes.test:443", http.StatusForbidden)
	f.wantStatus("no.test:443", http.StatusOK)
}

func TestCloseEndsAnOpenQuestion(t *testing.T) {
	asking, ended := make(chan struct{}), make(chan struct{})
	f := newFixture(t, Config{Ask: func(ctx context.Context, _ policy.Target) bool {
		close(asking)
		<-ctx.Done()
		close(ended)
		return false
	}})
	f.send(connectRequest("a.test:443"))
	<-asking
	f.proxy.Close()
	<-ended
	f.wantNone("lookup")
}

func alwaysYes(context.Context, policy.Target) bool { return true }

func TestWhatIsNeverAsked(t *testing.T) {
	f := newFixture(t, Config{Ask: alwaysYes, Network: policy.Network{Deny: hostRules(t, "denied.test")}})
	f.serveTCP(80, echo)
	for _, host := range []string{"denied.test", "localhost", "127.0.0.1", "169.254.169.254", "0.0.0.0"} {
		f.wantStatus(host+":80", http.StatusForbidden)
	}
	f.wantNone("lookup", "dial")
	f.wantStatus("new.test:80", http.StatusOK)

	strict := newFixture(t, Config{Ask: alwaysYes, Network: policy.Network{Strict: policy.Setting[bool]{Value: true}}})
	strict.wantStatus("new.test:80", http.StatusForbidden)
	strict.want("denial", "strict")
}

func TestRefreshTakesEffectAtOnce(t *testing.T) {
	var next atomic.Pointer[policy.Network]
	f := newFixture(t, Config{Refresh: func() (policy.Network, bool) {
		if n := next.Swap(nil); n != nil {
			return *n, true
		}
		return policy.Network{}, false
	}})
	f.serveTCP(80, echo)
	f.wantStatus("a.test:80", http.StatusForbidden)
	next.Store(&policy.Network{Allow: hostRules(t, "a.test")})
	f.wantStatus("a.test:80", http.StatusOK)
	next.Store(&policy.Network{DeniedAddresses: []policy.Entry{{Value: "nonsense"}}})
	f.wantStatus("a.test:80", http.StatusOK)
	f.want("notice", `"nonsense" is not an address`)
	next.Store(&policy.Network{})
	f.wantStatus("a.test:80", http.StatusForbidden)
}

func TestLocalPorts(t *testing.T) {
	f := newFixture(t, Config{}, "localhost:5432", "*")
	f.serveTCP(5432, echo)
	f.serveTCP(6379, echo)
	for _, host := range []string{"localhost", "127.0.0.1", "[::1]", "app.localhost"} {
		f.wantStatus(host+":5432", http.StatusOK)
		f.wantStatus(host+":6379", http.StatusForbidden)
	}
	f.wantStatus("127.0.0.2:5432", http.StatusForbidden)
	f.want("denial", "network.allowLocalPorts does not list\n  to allow it: deadbolt allow host localhost:6379")
	f.wantNone("lookup")
}

// The dialer here is the fixture's: none of these addresses is ever contacted.
func TestResolvedAddresses(t *testing.T) {
	network := policy.Network{
		Deny:            hostRules(t, "198.51.100.9:80"),
		DeniedAddresses: []policy.Entry{{Value: "10.1.0.0/16"}, {Value: "::ffff:10.2.0.0/112"}, {Value: "2001:db8::5"}},
	}
	for addr, class := range map[string]string{
		"127.0.0.1": "loopback", "127.9.9.9": "loopback", "::1": "loopback", "::ffff:127.0.0.1": "loopback",
		"64:ff9b::7f00:1": "loopback", "2002:7f00:1::": "loopback", "::7f00:1": "loopback", "::ffff:0:7f00:1": "loopback",
		"0.0.0.0": "unspecified", "0.1.2.3": "unspecified", "::": "unspecified", "224.0.0.1": "multicast",
		"255.255.255.255": "broadcast", "169.254.1.1": "link-local", "fe80::1%lo": "link-local",
		"169.254.169.254": "metadata", "64:ff9b::a9fe:a9fe": "metadata", "100.100.100.200": "metadata", "fd00:ec2::254": "metadata",
		"10.1.2.3": "deniedResolvedAddresses", "10.2.0.1": "deniedResolvedAddresses", "2001:db8::5": "deniedResolvedAddresses",
		"198.51.100.9": "denied by deniedDomains",
	} {
		f := newFixture(t, Config{Network: network}, "*")
		f.serveHTTP(80, sayHost)
		f.dns["a.test"], f.dns["mixed.test"] = []string{addr}, []string{addr, "10.3.0.1"}
		f.wantStatus("a.test:80", http.StatusForbidden)
		f.want("denial", class)
		contains(t, get(f.client("http", nil), "http://a.test/"), "403 deadbolt: blocked")
		f.wantStatus(net.JoinHostPort(netip.MustParseAddr(addr).WithZone("").String(), "80"), http.StatusForbidden)
		f.wantNone("dial")
		f.wantStatus("mixed.test:80", http.StatusOK)
		if dials := f.seen("dial"); !slices.Equal(dials, []string{"10.3.0.1:80"}) {
			t.Errorf("%s: dialled %q", addr, dials)
		}
	}
}

func TestListedLiteralOpensAnAddress(t *testing.T) {
	f := newFixture(t, Config{}, "app.test", "127.0.0.1:3000")
	f.dns["app.test"] = []string{"127.0.0.1"}
	f.serveTCP(3000, echo)
	f.serveTCP(3001, echo)
	f.wantStatus("app.test:3000", http.StatusOK)
	f.wantStatus("app.test:3001", http.StatusForbidden)
	f.want("denial", "resolves to a loopback address\n  to allow it: deadbolt allow host localhost:3001")
}

func TestOwnAddressesAreClosed(t *testing.T) {
	own, err := new(ownAddresses).list()
	if err != nil || !slices.Contains(own, loopback4()) {
		t.Fatalf("own addresses: %v, %v", own, err)
	}
	addr := netip.MustParseAddr(publicAddress)
	rules := newFixture(t, Config{}, "a.test").proxy.currentRules()
	target := policy.Target{Host: "a.test", Port: 80}
	if rules.checkAddress(target, addr, nil) != nil || rules.checkAddress(target, addr, []netip.Addr{addr}) == nil {
		t.Error("an address must be refused exactly when it is this machine's")
	}
}
