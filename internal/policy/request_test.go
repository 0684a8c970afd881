package policy

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

func requestRule(t testing.TB, write bool, text string, unless ...string) RequestRule {
	t.Helper()
	var places []Place
	for _, s := range append([]string{text}, unless...) {
		place, err := ParsePlace(s, true)
		if err != nil {
			t.Fatal(err)
		}
		places = append(places, place)
	}
	return RequestRule{Place: places[0], Write: write, Unless: places[1:]}
}

func TestParsePlace(t *testing.T) {
	for text, want := range map[string]string{
		"HTTPS://Git.Example.COM./My-Org/": "git.example.com/My-Org",
		"a.test:8443/**":                   "a.test:8443",
		"*-upload.a.test/v?/x":             "*-upload.a.test/v?/x",
		"[::1]:80/caf%C3%A9":               "[::1]:80/café",
		"a.test/@org%2F*":                  "a.test/@org%2f*",
	} {
		if got, err := ParsePlace(text, true); err != nil || got.String() != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"", "/x", "a.test/../x", "a.test//x", "a.test/[", "a.test/x?y=1", "a.test/%zz", `a.test/a\b`, "u@a.test", "a*b.test"} {
		if got, err := ParsePlace(text, false); err == nil {
			t.Errorf("%q was read as %q", text, got)
		}
	}
}

func TestDecideRequest(t *testing.T) {
	const read, write = false, true
	rules := RequestRules{
		Allow: []RequestRule{
			requestRule(t, write, "git.test"),
			requestRule(t, read, "npm.test"),
			requestRule(t, write, "npm.test/-/npm/v1/security/*/bulk"),
			requestRule(t, read, "docs.test/work"),
			requestRule(t, read, "docs.test/École"),
			requestRule(t, read, "docs.test/@org%2f*"),
			requestRule(t, read, "docs.test/tree/**"),
		},
		Ask: []RequestRule{requestRule(t, write, "git.test/**/hooks")},
		Deny: []RequestRule{
			requestRule(t, write, "git.test/**/git-receive-pack", "git.test/my-org", "other.test"),
			requestRule(t, read, "git.test/admin"),
			requestRule(t, read, "git.test/*/secret*"),
			requestRule(t, write, "*-upload.test", "own-upload.test"),
			requestRule(t, write, "localhost:81"),
		},
	}
	for _, c := range []struct {
		write bool
		url   string
		want  Action
	}{
		{write, "git.test/my-org/r.git/git-receive-pack", RequestAllowed},
		{write, "git.test/MY-%4frg/r.git/git-receive-pack", RequestAllowed},
		{write, "git.test/my-org2/r.git/git-receive-pack", RequestDenied},
		{write, "git.test/git-receive-pack", RequestDenied},
		{write, "git.test/x/GIT-receive%2dpack/", RequestDenied},
		{write, "git.test/x/git-upload-pack", RequestAllowed},
		{read, "git.test/x/git-receive-pack", RequestAllowed},
		{read, "git.test/admin", RequestDenied},
		{write, "git.test/admin/users", RequestDenied},
		{read, "git.test/administer", RequestAllowed},
		{read, "git.test/a/b/secrets/x", RequestDenied},
		{write, "git.test/a/hooks/1", RequestAsked},
		{write, "git.test/admin/hooks", RequestDenied},

		{read, "npm.test/@scope%2fname", RequestAllowed},
		{read, "npm.test/100%25", RequestAllowed},
		{write, "npm.test/name", RequestUnlisted},
		{write, "npm.test/-/npm/v1/security/advisories/bulk", RequestAllowed},
		{write, "npm.test/-/npm/v1/security/advisories/bulk/more", RequestUnlisted},
		{write, "npm.test/-/npm/v1/security/a/b/bulk", RequestUnlisted},
		{read, "docs.test/", RequestUnlisted},
		{read, "docs.test/%C3%89cole/x", RequestAllowed},
		{read, "docs.test/@org%2Fname", RequestAllowed},
		{read, "docs.test/tree", RequestAllowed},
		{read, "docs.test/tree/a/b", RequestAllowed},
		{write, "eu-upload.test/", RequestDenied},
		{write, "own-upload.test/", RequestAllowed},
		{write, "127.0.0.1:81/", RequestDenied},
		{write, "127.0.0.1:82/", RequestAllowed},
		{write, "free.test/a/../b", RequestAllowed},

		{write, "git.test/my-org/../x/git-receive-pack", RequestAmbiguous},
		{write, "git.test/my-org/%2e%2E/x/git-receive-pack", RequestAmbiguous},
		{write, "git.test/my-org/..%2fx/git-receive-pack", RequestAmbiguous},
		{write, "git.test/my-org/%252e%252e/x/git-receive-pack", RequestAmbiguous},
		{write, "git.test/my-org/..;/x/git-receive-pack", RequestAmbiguous},
		{write, "git.test/my-org/..%20/x/git-receive-pack", RequestAmbiguous},
		{write, "git.test/my-org/%ef%bc%8e%ef%bc%8e/x/git-receive-pack", RequestAmbiguous},
		{write, "git.test/my-org/%c0%ae%c0%ae/x/git-receive-pack", RequestAmbiguous},
		{write, "git.test/my-org/..%5cx/git-receive-pack", RequestAmbiguous},
		{write, "git.test/x%2fgit-receive-pack", RequestAmbiguous},
		{write, "git.test/x/git-receive-pack;a", RequestAmbiguous},
		{read, "git.test//admin", RequestAmbiguous},
		{read, "git.test/admin.", RequestAmbiguous},
		{read, "git.test/admin%00", RequestAmbiguous},
		{read, "git.test/admin%3f", RequestAmbiguous},
		{read, "git.test/%2561dmin", RequestAmbiguous},
		{read, "git.test/adm%C4%B1n", RequestAmbiguous},
		{read, "git.test/%u0061dmin", RequestAmbiguous},
		{read, "docs.test/wor%E2%84%AA", RequestAmbiguous},
		{read, "docs.test/work%2fx", RequestAmbiguous},
	} {
		host, rest, _ := strings.Cut(c.url, "/")
		if !strings.Contains(host, ":") {
			host += ":443"
		}
		target, err := ParseTarget(host)
		if err != nil {
			t.Fatal(err)
		}
		if got := rules.On(target).Decide(c.write, "/"+rest); got.Action != c.want {
			t.Errorf("write=%t %s: action %d by %+v, want %d", c.write, c.url, got.Action, got.Rule, c.want)
		}
	}
}

func TestOnlyPartialRulesNeedReading(t *testing.T) {
	one := func(write bool, text string, unless ...string) []RequestRule {
		return []RequestRule{requestRule(t, write, text, unless...)}
	}
	for i, c := range []struct {
		rules   RequestRules
		reading bool
		host    Action
	}{
		{RequestRules{Allow: one(true, "a.test")}, false, RequestAllowed},
		{RequestRules{Allow: one(false, "a.test")}, true, RequestAllowed},
		{RequestRules{Allow: append(one(false, "a.test"), one(true, "*.test")...)}, false, RequestAllowed},
		{RequestRules{Ask: one(false, "a.test")}, false, RequestAsked},
		{RequestRules{Deny: one(false, "*", "b.test/x")}, false, RequestDenied},
		{RequestRules{Deny: one(false, "*", "a.test/x")}, true, RequestAllowed},
		{RequestRules{Deny: one(true, "a.test")}, true, RequestAllowed},
	} {
		on := c.rules.On(Target{"a.test", 443})
		if reading, host := on.Reading() != nil, on.DecideHost().Action; reading != c.reading || host != c.host {
			t.Errorf("case %d: reading %t, action %d", i, reading, host)
		}
	}
}

// Whatever is allowed must stay inside the grant and outside the denial for a
// server that decodes and cleans paths.
func FuzzRequestPath(f *testing.F) {
	for _, seed := range []string{"/ok/a", "/ok/%2e%2e/x", "/ok//no", "/ok/a%2f..%2fno", "/ok/%"} {
		f.Add(seed)
	}
	rules := RequestRules{
		Allow: []RequestRule{requestRule(f, true, "a.test/ok")},
		Deny:  []RequestRule{requestRule(f, true, "a.test/ok/no")},
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if rules.Decide(true, raw).Action != RequestAllowed {
			return
		}
		decoded, err := url.PathUnescape(raw)
		if served := strings.ToLower(path.Clean(decoded)); err != nil || !Within(served, "/ok") || Within(served, "/ok/no") {
			t.Errorf("%q was allowed and is served as %q (%v)", raw, served, err)
		}
	})
}
