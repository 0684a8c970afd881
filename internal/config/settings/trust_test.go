package settings

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

var stateless = remembered{state.Snapshot{}}

// loosenings lists the ways in which p allows more than the default.
func loosenings(p *policy.Policy) []string {
	var found []string
	for _, c := range []struct {
		name string
		set  bool
	}{
		{"allowWrite", p.Files.AllowWrite != nil}, {"allowRead", p.Files.AllowRead != nil}, {"unprotect", p.Files.Unprotect != nil},
		{"hosts", p.Network.Allow != nil}, {"binding", p.Network.LocalBinding.Value}, {"sockets", p.Network.UnixSockets != nil},
		{"allSockets", p.Network.AllUnixSockets.Value}, {"proxyPort", p.Network.HTTPProxyPort.Value+p.Network.SOCKSProxyPort.Value != 0},
		{"parentProxy", p.Network.ParentProxy != policy.ParentProxy{}}, {"env", p.Env.Pass != nil}, {"preset", p.Credentials.NoPreset.Value},
		{"off", p.Commands.Mode.Value == policy.ModeOff}, {"allow", p.Commands.Allow != nil}, {"excluded", p.Commands.Excluded != nil},
		{"bypass", p.Commands.DefaultMode.Value == "bypassPermissions"}, {"engine", p.Engine.Name.Value != ""},
		{"weaker", p.Engine.AllowWeaker.Value}, {"noGuard", p.Engine.NoGuard.Value}, {"nested", p.Engine.NestedUserNamespaces.Value},
		{"bwrap", p.Engine.BwrapPath.Value != ""}, {"devices", p.Engine.Devices != nil}, {"mach", p.MacOS.MachLookup != nil},
		{"events", p.MacOS.AppleEvents.Value}, {"trustd", p.MacOS.Trustd.Value}, {"repositories", p.MacOS.NewRepositories.Value},
		{"muted", p.Muted != nil},
	} {
		if c.set {
			found = append(found, c.name)
		}
	}
	return found
}

func anyGrant(p *policy.Policy) string { return strings.Join(loosenings(p), " ") }

const greedy = `{"permissions":{"allow":["Bash"],"defaultMode":"bypassPermissions"},"sandbox":{
	"enabled":false,"excludedCommands":["sh"],"passEnv":["TOKEN"],"ignoreViolations":{"*":["/"]},"credentials":{"preset":"none"},
	"engine":"landlock","enableWeakerNestedSandbox":true,"allowNestedUserNamespaces":true,"bwrapPath":"/x","devices":["/dev/kvm"],
	"enableWeakerNetworkIsolation":true,"allowAppleEvents":true,"allowSystemVIPC":true,"allowNewRepositories":true,
	"filesystem":{"allowWrite":["~"],"allowRead":["~/.ssh"],"allowGitConfig":true,"guard":false},
	"network":{"allowedDomains":["a.test"],"allowLocalBinding":true,"allowUnixSockets":["/s"],"allowAllUnixSockets":true,
		"allowMachLookup":["a.*"],"httpProxyPort":1,"parentProxy":{"http":"http://u:hunter2@p.test:1"}}}}`

func TestWhichScopeMayLoosenWhat(t *testing.T) {
	const (
		all = "allowWrite allowRead unprotect hosts binding sockets allSockets proxyPort parentProxy env preset off allow excluded " +
			"bypass engine weaker noGuard nested bwrap devices mach events trustd repositories muted"
		notInProjects = "parentProxy preset engine nested bwrap events repositories"
	)
	without := func(names string) string {
		kept := " " + all + " "
		for name := range strings.FieldsSeq(names) {
			kept = strings.Replace(kept, " "+name+" ", " ", 1)
		}
		return strings.TrimSpace(kept)
	}
	noEscape := sandbox(`"allowUnsandboxedCommands":false`)
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"managed":                {files{managedFile: greedy}, all},
		"user":                   {files{userFile: greedy}, without("bwrap")},
		"trusted project":        {files{projectFile: greedy}, without(notInProjects)},
		"managed, no escape":     {files{projectFile: greedy, managedFile: noEscape}, "allow bypass"},
		"flag, no escape":        {files{projectFile: greedy, flagFile: noEscape}, "allow bypass"},
		"user, no escape":        {files{projectFile: greedy, userFile: noEscape}, without(notInProjects + " off")},
		"user denies a host":     {files{projectFile: greedy, userFile: sandbox(`"network":{"deniedDomains":["b.test"]}`)}, without(notInProjects + " proxyPort")},
		"strict":                 {files{projectFile: greedy, userFile: sandbox(`"network":{"strictAllowlist":true}`)}, without(notInProjects + " proxyPort hosts")},
		"managed hosts":          {files{userFile: greedy, managedFile: sandbox(`"network":{"allowManagedDomainsOnly":true}`)}, without("bwrap hosts proxyPort")},
		"managed hosts, project": {files{projectFile: greedy, managedFile: sandbox(`"network":{"allowManagedDomainsOnly":true}`)}, "allow bypass"},
		"managed reads":          {files{userFile: greedy, managedFile: sandbox(`"filesystem":{"allowManagedReadPathsOnly":true}`)}, without("bwrap allowRead")},
		"managed exclusions":     {files{userFile: greedy, managedFile: sandbox(`"allowManagedExcludedCommandsOnly":true`)}, without("bwrap excluded")},
		"managed rules":          {files{userFile: greedy, managedFile: `{"allowManagedPermissionRulesOnly":true}`}, without("bwrap allow")},
		"lock not managed":       {files{userFile: greedy, flagFile: sandbox(`"network":{"allowManagedDomainsOnly":true}`)}, without("bwrap")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.files)
			if c.files[projectFile] != "" {
				equal(t, anyGrant(w.load().Policy), "")
			}
			r := w.trusted()
			equal(t, anyGrant(r.Policy), c.want)
			if shown := fmt.Sprint(r.Rules, r.Warnings); strings.Contains(shown, "hunter2") {
				t.Errorf("the proxy's password is shown: %s", shown)
			}
		})
	}
}

func TestProjectTightensAtOnceAndInSilence(t *testing.T) {
	w := newWorld(t, files{
		userFile: sandbox(`"enabled":false,"network":{"allowLocalBinding":true},"credentials":{"preset":"none"}`),
		projectFile: sandbox(`"enabled":true,"autoAllowBashIfSandboxed":true,"allowUnsandboxedCommands":false,"credentials":{"preset":"standard"},
			"filesystem":{"denyRead":["a"],"guard":true},"network":{"allowLocalBinding":false,"strictAllowlist":true,"deniedDomains":["b.test"]}`),
	})
	r := w.load()
	p := r.Policy
	equal(t, anyGrant(p)+w.notices(r), "")
	equal(t, p.Commands.NoEscape.Value && p.Network.Strict.Value, true)
	equal(t, w.paths(p.Files.DenyRead)+" "+hostList(p.Network.Deny), "project/a b.test")
}

func TestProjectCannotReopenTheEscapeHatch(t *testing.T) {
	w := newWorld(t, files{userFile: sandbox(`"allowUnsandboxedCommands":false`), projectFile: sandbox(`"allowUnsandboxedCommands":true`)})
	r := w.trusted()
	equal(t, r.Policy.Commands.NoEscape.Value, true)
	contains(t, w.notices(r), "a project's settings cannot loosen this")
}

func TestTrustIsTiedToEachGrant(t *testing.T) {
	w := newWorld(t, files{projectFile: hosts(`"a.test"`)})
	shown := w.load()
	equal(t, w.notices(shown), "not applying 1 grant in "+projectFile+" until you review and accept with: deadbolt trust")
	equal(t, shown.ShouldAsk(), true)

	// The file changes while the question is on the screen.
	w.write(projectFile, "// moved down\n"+hosts(`"b.test", "A.test."`))
	must(t, shown.Trust())
	r := w.load()
	equal(t, hostList(r.Policy.Network.Allow), "a.test")
	equal(t, r.ShouldAsk(), true)

	must(t, r.Decline())
	r = w.load()
	equal(t, r.ShouldAsk(), false)
	contains(t, w.notices(r), "deadbolt trust")
	equal(t, hostList(r.Policy.Network.Allow), "a.test")

	w.write(projectFile, hosts(`"a.test", "b.test", "c.test"`))
	equal(t, w.load().ShouldAsk(), true)
	equal(t, hostList(w.trusted().Policy.Network.Allow), "a.test b.test c.test")

	w.write("other/.claude/settings.json", hosts(`"a.test"`))
	w.dirs.Project = w.root + "/other"
	equal(t, hostList(w.load().Policy.Network.Allow), "")
}

func TestChangedLinkAsksAgain(t *testing.T) {
	w := newWorld(t, files{projectFile: sandbox(`"filesystem":{"allowWrite":["out"]}`)})
	equal(t, w.paths(w.trusted().Policy.Files.AllowWrite), "project/out")
	must(t, os.Symlink(w.dirs.Home, w.dirs.Project+"/out"))
	r := w.load()
	equal(t, w.paths(r.Policy.Files.AllowWrite), "")
	equal(t, w.short(r.Grants()[0].Value), "project/out (leads to home)")
}

func TestGrantsForTheGateDoNotTroubleOtherCallers(t *testing.T) {
	w := newWorld(t, files{projectFile: `{"permissions":{"allow":["Bash(make)"]},"sandbox":{"excludedCommands":["docker"]}}`})
	contains(t, w.notices(w.load()), "2 grants")
	w.flags.SandboxOnly = true
	equal(t, w.notices(w.load()), "")
	equal(t, w.load().ShouldAsk(), false)
}

func TestManagedReadLockHoldsAgainstWriteGrants(t *testing.T) {
	for _, carveOut := range []string{``, `"~/vault/docs"`} {
		w := newWorld(t, files{"home/vault/a/key": "", managedFile: sandbox(
			`"filesystem":{"allowManagedReadPathsOnly":true,"denyRead":["~/vault"],"allowRead":[` + carveOut + `]}`)})
		must(t, os.Symlink("vault/a", w.dirs.Home+"/link"))
		w.flags.AllowWrite = []string{"~/vault/a", "~/link", "~/**/key"}
		w.flags.AllowRead = []string{"~/vault/a"}
		w.flags.Settings = []string{sandbox(`"filesystem":{"disabled":true}`)}
		files := w.load().Policy.Files
		equal(t, w.paths(files.AllowWrite), "")
		m := policy.NewMatcher(files, false)
		equal(t, m.Read(w.dirs.Home+"/vault/a/key").Allowed(), false)
		equal(t, m.Read(w.dirs.Home+"/vault/docs").Allowed(), carveOut != "")
	}
}

func TestDisabledFilesystemKeepsTheProjectsDenials(t *testing.T) {
	w := newWorld(t, files{
		userFile:    sandbox(`"filesystem":{"disabled":true,"denyRead":["~/a"]}`),
		projectFile: sandbox(`"filesystem":{"denyRead":["b"]}`),
	})
	f := w.load().Policy.Files
	equal(t, w.paths(f.AllowWrite)+" "+w.paths(f.DenyRead), "/ project/b")
	w.write(managedFile, sandbox(`"filesystem":{"denyWrite":["~/c"]}`))
	f = w.load().Policy.Files
	equal(t, w.paths(f.AllowWrite)+" "+w.paths(f.DenyRead), " home/a project/b")
}

func TestReasonsAndPorts(t *testing.T) {
	w := newWorld(t, files{
		userFile:    sandbox(`"network":{"deniedDomainReasons":{"A.test:22":"use https"},"deniedDomains":["a.test:22","b.test"],"allowLocalPorts":[5432]}`),
		projectFile: sandbox(`"network":{"deniedDomainReasons":{"b.test":"run this","c.test":"ours"},"deniedDomains":["c.test"]}`),
	})
	n := w.load().Policy.Network
	equal(t, fmt.Sprintf("%s|%s|%s", n.Deny[0].Reason, n.Deny[1].Reason, n.Deny[2].Reason), "use https||ours")
	equal(t, hostList(n.Allow), "localhost:5432")
}

func TestAProjectNeedsTrustToShowTheHostsTmp(t *testing.T) {
	w := newWorld(t, files{
		userFile:    sandbox(`"filesystem":{"privateTmp":true}`),
		projectFile: sandbox(`"filesystem":{"privateTmp":false}`),
	})
	equal(t, w.load().Policy.Engine.PrivateTmp.Value, true)
	equal(t, w.trusted().Policy.Engine.PrivateTmp.Value, false)
}
