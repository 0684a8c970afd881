package settings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/inspect"
)

func requestRules(rules policy.RequestRules) string {
	var shown []string
	for i, list := range [][]policy.RequestRule{rules.Allow, rules.Ask, rules.Deny} {
		for _, r := range list {
			shown = append(shown, fmt.Sprintf("%s %s write=%t once=%t %s", []string{"allow", "ask", "deny"}[i], r.Place, r.Write, r.Once, r.Unless))
		}
	}
	return strings.Join(shown, "\n")
}

func TestBothSpellingsOfRequestRulesAgree(t *testing.T) {
	for _, network := range []string{
		`"allowRead": [{"path": ["a.test/x", "b.test/x"]}], "allowWrite": ["c.test"],
		 "askRead": ["d.test"], "askWrite": [{"path": "*-up.test", "yesLasts": "session"}],
		 "denyRead": [{"path": "e.test", "reason": "no"}], "denyWrite": [{"path": "c.test/**/push", "unless": ["c.test/mine", {"path": "c.test/ours"}]}]`,
		`"allow": [{"domain": ["a.test", "b.test"], "path": "/x", "access": "read"}, "c.test"],
		 "ask": ["d.test", {"domain": "*-up.test", "access": "write", "yesLasts": "session"}],
		 "deny": [{"domain": "e.test", "reason": "no"}, {"domain": "c.test", "path": "/**/push", "access": "write", "unless": ["/mine", {"domain": "c.test", "path": "/ours"}]}]`,
	} {
		p := newWorld(t, files{userFile: sandbox(`"network": {` + network + `}`)}).load().Policy
		equal(t, requestRules(p.Inspect.Requests), `allow a.test/x write=false once=true []
allow b.test/x write=false once=true []
allow c.test write=true once=true []
ask d.test write=false once=false []
ask *-up.test write=true once=false []
deny c.test/**/push write=true once=true [c.test/mine c.test/ours]`)
		equal(t, hostList(p.Network.Allow), "a.test b.test c.test")
		equal(t, hostList(p.Network.Deny)+" "+p.Network.Deny[0].Reason, "e.test no")
	}
}

func TestFaultyInspectionSettings(t *testing.T) {
	variable := func(fields string) string {
		return `"credentials": {"envVars": [{"name": "K", "mode": "mask", ` + fields + `}]}`
	}
	for members, want := range map[string]string{
		`"network": {"allowRead": ["a*.test"]}`:                                             "a star may only",
		`"network": {"denyWrite": [{"path": []}]}`:                                          "names no host",
		`"network": {"denyWrite": ["a.test/x?y=1"]}`:                                        "query",
		`"network": {"denyWrite": [{"path": "a.test", "unles": []}]}`:                       `did you mean "unless"`,
		`"network": {"deny": [{"domain": "a.test", "path": "x"}]}`:                          "start with a slash",
		`"network": {"deny": [{"domain": "a.test", "unless": [{"mutations": []}]}]}`:        `"mutations" is unsupported`,
		`"network": {"tlsTerminate": {"caKeyPath": "k"}}`:                                   "both",
		`"credentials": {"files": [{"path": "~/*.key", "mode": "mask"}]}`:                   "one file",
		`"credentials": {"envVars": [{"name": "K=secret", "mode": "deny"}]}`:                "only the variable's name, K,",
		`"credentials": {"awsPairs": [{"accessKeyIdVar": "A", "secretAccessKeyVar": "A"}]}`: "of its own",
		variable(`"injectHosts": []`):                                                       "is empty",
		variable(`"injectHosts": ["*"]`):                                                    "any server",
		variable(`"extract": "no group"`):                                                   "needs a group",
		variable(`"extract": "(?<=a)(b)"`):                                                  "RE2",
		variable(`"maskClaims": ["sub"]`):                                                   "decode",
	} {
		if _, err := newWorld(t, files{userFile: sandbox(members)}).try(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", members, err, want)
		}
	}
}

func TestProjectOnlyTightensInspectionUntilTrusted(t *testing.T) {
	const project = `"network": {"tlsTerminate": {"caCertPath": "c", "caKeyPath": "k", "extraCaCertPaths": ["x"], "excludeDomains": ["e.test"]},
			"allowWrite": ["up.test"], "denyWrite": ["api.test"], "allowedDomains": ["theirs.test"]},
		"credentials": {"allowPlaintextInject": true, "files": [{"path": "~/.netrc", "mode": "mask", "extract": "(x)"}],
			"envVars": [{"name": "MINE", "mode": "mask", "injectHosts": ["theirs.test"]}, {"name": "DENIED", "mode": "mask"}]}`
	w := newWorld(t, files{
		userFile: sandbox(`"network": {"allowedDomains": ["api.test"]},
			"credentials": {"envVars": [{"name": "MINE", "mode": "mask"}, {"name": "KEPT", "mode": "mask"}, {"name": "DEN*", "mode": "deny"}]}`),
		projectFile: sandbox(project),
	})
	describe := func(r *Result) string {
		p, err := inspect.Settle(r.Policy)
		must(t, err)
		text := fmt.Sprint(p.Inspect.CACert.Value != "", len(p.Inspect.ExtraCAs), len(p.Inspect.Exclude), len(p.Inspect.Requests.Allow),
			len(p.Inspect.Requests.Deny), len(p.Credentials.Files), p.Credentials.Plaintext.Value)
		for _, m := range p.Credentials.Variables {
			text += fmt.Sprintf(" %s%s", m.Name, m.Hosts)
		}
		return text
	}
	equal(t, describe(w.load()), "false 0 0 0 1 0 false KEPT[api.test]")
	equal(t, w.paths(w.load().Policy.Files.DenyRead), "home/.netrc")
	equal(t, describe(w.trusted()), "true 1 1 1 1 1 false KEPT[api.test] MINE[theirs.test]")

	for old, changed := range map[string]string{
		`"(x)"`: `"(y)"`, `"injectHosts": ["theirs.test"]`: `"injectHosts": ["theirs.test"], "injectInto": ["body"]`,
		`"extract"`: `"onExtractNoMatch": "warn", "extract"`, `"k"`: `"k2"`,
	} {
		w.write(projectFile, sandbox(strings.Replace(project, old, changed, 1)))
		if !w.load().ShouldAsk() {
			t.Errorf("%s needs no new trust", changed)
		}
	}
}

func TestAWSVariablesArePaired(t *testing.T) {
	const masks = `"network": {"tlsTerminate": {}}, "credentials": {"envVars": [
		{"name": "AWS_ACCESS_KEY_ID", "mode": "mask", "injectHosts": ["*.amazonaws.com"]},
		{"name": "AWS_SECRET_ACCESS_KEY", "mode": "mask"}, {"name": "AWS_SESSION_TOKEN", "mode": "mask"}]`
	p, err := inspect.Settle(newWorld(t, files{userFile: sandbox(masks + `}`)}).load().Policy)
	must(t, err)
	equal(t, p.Credentials.AWSPairs[0].Token, "AWS_SESSION_TOKEN")

	unmasked := masks + `, "awsPairs": [{"accessKeyIdVar": "AWS_ACCESS_KEY_ID", "secretAccessKeyVar": "OTHER"}]}`
	if _, err := inspect.Settle(newWorld(t, files{userFile: sandbox(unmasked)}).load().Policy); err == nil || !strings.Contains(err.Error(), "OTHER must be") {
		t.Errorf("got %v", err)
	}
}
