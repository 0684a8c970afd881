package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseHostRule(t *testing.T) {
	for text, want := range map[string]string{
		" HTTPS://Example.COM/ ": "example.com", //nolint:gocritic // the spaces are the point
		"example.com.":           "example.com",
		"example.com:8443":       "example.com:8443",
		"example.com:*":          "example.com",
		"Bücher.example":         "xn--bcher-kva.example",
		"*.Bücher.example:443":   "*.xn--bcher-kva.example:443",
		"_srv.example":           "_srv.example",
		"*":                      "*",
		"*:22":                   "*:22",
		"192.0.2.1:80":           "192.0.2.1:80",
		"2001:DB8:0::1":          "[2001:db8::1]",
		"http://[2001:db8::1]:8": "[2001:db8::1]:8",
		"::ffff:192.0.2.1":       "192.0.2.1",
	} {
		if rule, err := ParseHostRule(text); err != nil || rule.String() != want {
			t.Errorf("ParseHostRule(%q) = %v, %v; want %s", text, rule, err, want)
		}
	}
	for text, cause := range map[string]string{
		"":                        "empty",
		"https://example.com/a":   "path",
		"example.com/?u=a://b":    "path",
		"10.0.0.0/8":              "range",
		"git@example.com":         "user name",
		"a*.example.com":          "star",
		"*.*.example.com":         "star",
		"*.192.0.2.1":             "subdomains",
		"example.com:0":           "port",
		"example.com:65536":       "port",
		"exa mple.com":            "cannot contain",
		"127.1":                   "four plain",
		"fe80::1%eth0":            "zone",
		"example..com":            "empty",
		strings.Repeat("a.", 200): "too long",
	} {
		if rule, err := ParseHostRule(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("ParseHostRule(%q) = %v, %v; want an error about %q", text, rule, err, cause)
		}
	}
}

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]Target{
		"Example.COM.:443":       {"example.com", 443},
		"192.0.2.1:1":            {"192.0.2.1", 1},
		"[::ffff:127.0.0.1]:80":  {"127.0.0.1", 80},
		"[2001:db8:0::1]:65535":  {"2001:db8::1", 65535},
		"1password.example:8080": {"1password.example", 8080},
	} {
		if got, err := ParseTarget(text); err != nil || got != want {
			t.Errorf("ParseTarget(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", ":80", "example.com", "example.com:", "example.com:+80", "::1:80", "[::1]", "[example.com]:80",
		"[192.0.2.1]:80", "[fe80::1%lo]:80", "2130706433:80", "0x7f.1:80", "0177.0.0.1:80", "1.2.3.0X4:80",
		"a\x00.example.com:80", "a.com#.example.com:80", "a@example.com:80", "*.example.com:80", " a.com:80",
		"a.com..:80", "-oX.example:80", "bücher.example:80", "\u212a.example:80", "a%2eb:80",
	} {
		if got, err := ParseTarget(text); err == nil {
			t.Errorf("ParseTarget(%q) = %v; want an error", text, got)
		}
	}
}

func hostRules(t testing.TB, texts ...string) (rules []HostRule) {
	t.Helper()
	for _, text := range texts {
		rule, err := ParseHostRule(text)
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func TestDecide(t *testing.T) {
	hosts := NewHosts(Network{
		Allow: hostRules(t, "a.test", "*.b.test", "c.test:22", "x.bad.b.test", "localhost:5432", "*:8443"),
		Deny:  hostRules(t, "*.bad.b.test", "a.test:25"),
	})
	for target, want := range map[Target]string{
		{"a.test", 443}:       "allowed a.test",
		{"a.test", 25}:        "denied a.test:25",
		{"a.test", 0}:         "allowed a.test",
		{"x.a.test", 443}:     "unlisted <nil>",
		{"b.test", 443}:       "unlisted <nil>",
		{"xb.test", 443}:      "unlisted <nil>",
		{"y.x.b.test", 443}:   "allowed *.b.test",
		{"x.bad.b.test", 443}: "denied *.bad.b.test",
		{"x.bad.b.test", 0}:   "denied *.bad.b.test",
		{"c.test", 22}:        "allowed c.test:22",
		{"c.test", 23}:        "unlisted <nil>",
		{"c.test", 0}:         "allowed c.test:22",
		{"::1", 5432}:         "allowed localhost:5432",
		{"127.0.0.1", 5432}:   "allowed localhost:5432",
		{"127.0.0.2", 5432}:   "unlisted <nil>",
		{"192.0.2.1", 8443}:   "allowed *:8443",
		{"localhost", 8443}:   "unlisted <nil>",
		{"a.localhost", 8443}: "unlisted <nil>",
	} {
		v := hosts.Decide(target)
		if got := fmt.Sprint(v.Standing, v.Rule); got != want {
			t.Errorf("Decide(%v) = %s; want %s", target, got, want)
		}
	}
	if v := NewHosts(Network{}).Decide(Target{"a.test", 443}); v.Standing != HostUnlisted {
		t.Errorf("with no rules, a.test is %v", v.Standing)
	}
}

func FuzzHostRule(f *testing.F) {
	for _, seed := range []string{"https://A.b/", "*.bücher.example:1", "[::1]:2", "*", "1.2.3.4."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseHostRule(text)
		if err != nil {
			return
		}
		if again, err := ParseHostRule(rule.String()); err != nil || again != rule {
			t.Fatalf("%q became %v, which reads back as %v, %v", text, rule, again, err)
		}
	})
}

func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"A.b.:1", "[::ffff:1.2.3.4]:2", "0x7f.1:3", "localhost:4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text)
		if err != nil {
			return
		}
		if again, err := ParseTarget(target.String()); err != nil || again != target {
			t.Fatalf("%q became %v, which reads back as %v, %v", text, target, again, err)
		}
		rules := hostRules(t, target.String())
		if NewHosts(Network{Allow: rules}).Decide(target).Standing != HostAllowed {
			t.Fatalf("the rule %v does not allow %v", rules[0], target)
		}
		if NewHosts(Network{Allow: rules, Deny: hostRules(t, "*")}).Decide(target).Standing != HostDenied {
			t.Fatalf("* does not deny %v", target)
		}
	})
}

func BenchmarkDecide(b *testing.B) {
	for _, n := range []int{10, 10000} {
		var network Network
		for i := range n {
			network.Allow = append(network.Allow, HostRule{Pattern: fmt.Sprintf("*.host%d.test", i)})
		}
		hosts := NewHosts(network)
		b.Run(fmt.Sprint(n, "rules"), func(b *testing.B) {
			for b.Loop() {
				hosts.Decide(Target{"a.b.host7.test", 443})
			}
		})
	}
}

func TestDenyRulesWithInnerStars(t *testing.T) {
	for pattern, hosts := range map[string]struct{ denied, spared string }{
		"API.*.a.test": {"api.eu.a.test", "api.a.test api.x.eu.a.test x.api.eu.a.test"},
		"example.*":    {"example.com", "example example.co.uk"},
		"*.a-*.test":   {"x.a-1.test y.x.a-.test", "a-1.test x.b-1.test"},
		"a*.test:22":   {"", "ab.test"},
	} {
		rule, err := ParseDenyRule(pattern)
		if err != nil {
			t.Fatal(err)
		}
		rules := NewHosts(Network{Allow: hostRules(t, "*"), Deny: []HostRule{rule}})
		for want, names := range map[Standing]string{HostDenied: hosts.denied, HostAllowed: hosts.spared} {
			for name := range strings.FieldsSeq(names) {
				if got := rules.Decide(Target{name, 443}).Standing; got != want {
					t.Errorf("under %s, %s is %v", pattern, name, got)
				}
			}
		}
	}
	for _, text := range []string{"a.*/x", "a.*.[b]", "a..*", "a.*:0"} {
		if rule, err := ParseDenyRule(text); err == nil {
			t.Errorf("%q was read as %v", text, rule)
		}
	}
}
