package settings

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestMistakesThatOnlyTightenWarn(t *testing.T) {
	for text, want := range map[string]string{
		sandbox(`"network":{"allowedHosts":["a.test"]}`):           `did you mean "allowedDomains"?`,
		sandbox(`"network":{"enableWeakerNetworkIsolation":true}`): `did you mean "sandbox.enableWeakerNetworkIsolation"?`,
		sandbox(`"network":{"allowAppleEvents":false}`):            `did you mean "sandbox.allowAppleEvents"?`,
		sandbox(`"network":{"privateTmp":false}`):                  `did you mean "sandbox.filesystem.privateTmp"?`,
		sandbox(`"allowedDomains":[]`):                             `did you mean "network.allowedDomains"?`,
		sandbox(`"allowLocalBinding":true`):                        `did you mean "network.allowLocalBinding"?`,
		sandbox(`"excludeCommands":"docker"`):                      `did you mean "excludedCommands"?`,
		sandbox(`"allowUnsandboxedCommand":true`):                  `did you mean "allowUnsandboxedCommands"?`,
		sandbox(`"network":{"allowLocalPorts":["5432"]}`):          "expected a whole number",
		sandbox(`"excludedCommands":"docker"`):                     "expected a list",
		sandbox(`"enable":true`):                                   `did you mean "enabled"?`,
		sandbox(`"Network":{"allowHosts":["a.test"]}`):             `did you mean "network"?`,
		sandbox(`"network.allowedDomains":["a.test"]`):             "nested objects",
		sandbox(`"permissions":{"allow":["Bash"]}`):                `belongs beside "sandbox"`,
		sandbox(`"network":{"allowedDomains":["a.test/org"]}`):     "it has a path",
		sandbox(`"filesystem":{"allowWrite":["$TMPDIR/x"]}`):       "only $HOME is expanded",
		sandbox(`"ignoreViolations":{"*":[""]}`):                   "would mute everything",
		sandbox(`"passEnv":["A"],"passEnv":[]`):                    "given again below",
		`{"permissions":{"sandbox":{"enabled":true}}}`:             `belongs beside "permissions"`,
		`{"permissions":{"alow":["Bash"]}}`:                        `did you mean "allow"?`,
		`{"permissions":{"additionalDirectories":["C:\\src"]}}`:    "Windows path",
		`{"permissions":{"deny":["Read(C:\\keys\\**)"]}}`:          "closes nothing here",
		`{"permissions":{"deny":["mcp__x (y)"]}}`:                  "is not a rule",
		`{"permissions":{"deny":["// Read nothing secret"]}}`:      "is not a rule",
		`{"permissions":{"ask":["Edit(x"]}}`:                       "is not a rule",
		`{"permissions":{"deny":["WebFetch(prompt:*x*)"]}}`:        "",
		`{"network":{"allowedDomains":["a.test"]}}`:                `belongs inside "sandbox"`,
		`{"sandbox.enabled":true}`:                                 "nested objects",
	} {
		r, err := newWorld(t, files{claudeFile: text}).try()
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		if got := strings.Join(r.Notices, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
		if grant := anyGrant(r.Policy); grant != "" {
			t.Errorf("%s set %s", text, grant)
		}
	}
}

func TestMistakesThatDropARestrictionStop(t *testing.T) {
	for _, text := range []string{
		sandbox(`"network":{"deniedHosts":["a.test"]}`),
		sandbox(`"network":{"denyRead":["~"]}`),
		sandbox(`"network":{"allowUnsandboxedCommands":false}`),
		sandbox(`"allowUnsandboxedCommand":"false"`),
		sandbox(`"allowManagedDomainsOnly":true`),
		sandbox(`"httpProxyPort":8080`),
		sandbox(`"Network":{"allowedDomains":[],"deniedDomains":["a.test"]}`),
		sandbox(`"Network":{"somethingElse":1}`),
		sandbox(`"permissions":{"deny":["Read(x)"]}`),
		sandbox(`"filesystem":{"denyRead":["$KEYS"]}`),
		sandbox(`"filesystem":{"denyRead":["a"],"denyRead":["b"]}`),
		`{"sandbox.failIfUnavailable":true}`,
		`{"permissions":{"deny":["WebFetch(domian:a.test)"]}}`,
		`{"permissions":{"deny":["WebFetch(https://a.test)"]}}`,
		`{"permissions":{"deny":["WebFetch(localhost:8080)"]}}`,
		`{"permissions":{"deny":["Edit(x"]}}`,
	} {
		if _, err := newWorld(t, files{claudeFile: text}).try(); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestFaultyCommandRuleStopsOnlyWhatJudgesCommands(t *testing.T) {
	w := newWorld(t, files{claudeFile: `{"permissions":{"deny":["Bash(git push"]}}`})
	_, err := w.try()
	contains(t, fmt.Sprint(err), "is not a rule")
	w.flags.SandboxOnly = true
	equal(t, w.notices(w.load()), "")
}

func TestProjectReopensOnlyItsOwnDenials(t *testing.T) {
	w := newWorld(t, files{
		claudeFile:  `{"permissions":{"deny":["Read(~/sealed/**)"]},"sandbox":{"filesystem":{"denyRead":["~/mine"]}}}`,
		projectFile: sandbox(`"filesystem":{"allowRead":[".","~/.nvm","~/.ssh","~/mine/a","~/sealed/a"],"denyRead":["/@ROOT"]}`),
	})
	readable := func(r *Result) (names []string) {
		f := r.Policy.Files
		f.DenyRead = append(f.DenyRead, policy.PathRule{Base: w.dirs.Home + "/.ssh", Role: policy.RoleCredential})
		for _, name := range []string{"project/a", "home/.nvm/a", "home/.ssh/a", "home/mine/a", "home/sealed/a", "home/other"} {
			if policy.NewMatcher(f, false).Read(w.root + "/" + name).Allowed() {
				names = append(names, name)
			}
		}
		return names
	}
	r := w.load()
	equal(t, fmt.Sprint(readable(r)), "[project/a home/.nvm/a]")
	equal(t, w.notices(r), "")
	equal(t, r.ShouldAsk(), false)
	equal(t, r.Policy.Files.DenyRead[0].Final, true)
	equal(t, fmt.Sprint(readable(w.trusted())), "[project/a home/.nvm/a home/.ssh/a]")
}

func TestAbsoluteReadingIsOffered(t *testing.T) {
	text := sandbox(`"filesystem":{"allowWrite":["/tmp/b","/dist"]}`)
	w := newWorld(t, files{claudeFile: text, "home/.claude/tmp/b/left": ""})
	r := w.load()
	equal(t, w.paths(r.Policy.Files.AllowWrite), "home/.claude/tmp/b home/.claude/dist")
	equal(t, len(r.Notices), 1)
	contains(t, r.Notices[0], "accept that reading with: deadbolt trust")
	r = w.trusted()
	equal(t, w.paths(r.Policy.Files.AllowWrite), "/tmp/b home/.claude/dist")
	equal(t, w.notices(r), "")

	w = newWorld(t, files{projectFile: text})
	equal(t, len(w.load().Untrusted()), 2)
	equal(t, w.paths(w.trusted().Policy.Files.AllowWrite), "/tmp/b project/dist")
	// What a command makes in the project does not change an accepted reading.
	must(t, os.Mkdir(w.dirs.Project+"/tmp", 0o755))
	equal(t, w.paths(w.trusted().Policy.Files.AllowWrite), "/tmp/b project/dist")

	w = newWorld(t, files{managedFile: text})
	equal(t, w.paths(w.trusted().Policy.Files.AllowWrite), "managed/tmp/b managed/dist")
}
