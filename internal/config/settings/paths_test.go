package settings

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func quoted(s string) string {
	data, _ := json.Marshal(s) // a string always encodes
	return string(data)
}

func TestPathSpellings(t *testing.T) {
	for _, c := range []struct{ entry, allow, deny string }{
		{"//opt/x", "/opt/x", ""},
		{"///opt//x/", "/opt/x", ""},
		{"//", "/", ""},
		{"~", "home", ""},
		{"~/x/", "home/x", ""},
		{" $HOME/x ", "home/x", ""},
		{"${HOME}/x/**", "home/x", ""},
		{"x", "flag/x", ""},
		{"./x/**/", "flag/x", ""},
		{".", "flag", ""},
		{"**", "flag", ""},
		{"../project/./x", "project/x", ""},
		{"/x", "flag/x", "flag/x /x"},
		{"/x/*.pem", "flag/x|*.pem", "flag/x|*.pem /x|*.pem"},
		{"**/**/.env", "flag|**/.env", ""},
		{"src/**/*.{pem,key}", "flag/src|**/*.{pem,key}", ""},
		{"{a/b,c}/d", "flag|{a/b,c}/d", ""},
		{"~/*/keys/**", "home|*/keys", ""},
		{"odd[name", "flag/odd[name", ""},
		{"odd[name*", `flag|odd\[name*`, ""},
		{`app/\[slug\]/x`, "flag/app/[slug]/x", ""},
		{"app/[id]/*.env", "flag/app|[id]/*.env flag/app/[id]|*.env", ""},
		{"app/[id]", "flag/app|[id] flag/app/[id]", ""},
		{"app/[ab]", "flag/app|[ab]", ""},
		{"$id.tsx", "flag/$id.tsx", ""},
		{"~$draft.docx", "flag/~$draft.docx", ""},
		{"naïve 文書", "flag/naïve 文書", ""},
	} {
		t.Run(c.entry, func(t *testing.T) {
			list := "[" + quoted(c.entry) + "]"
			w := newWorld(t, files{"flag/app/[id]/page": "", flagFile: sandbox(fmt.Sprintf(
				`"filesystem":{"allowWrite":%[1]s,"allowRead":%[1]s,"denyWrite":%[1]s,"denyRead":%[1]s}`, list))})
			f := w.load().Policy.Files
			if c.deny == "" {
				c.deny = c.allow
			}
			equal(t, w.paths(f.AllowWrite), c.allow)
			equal(t, w.paths(f.AllowRead), c.allow)
			equal(t, w.paths(f.DenyWrite), c.deny)
			equal(t, w.paths(f.DenyRead), c.deny)
		})
	}
}

func TestAnchors(t *testing.T) {
	text := sandbox(`"filesystem":{"denyWrite":["x"]}`)
	w := newWorld(t, files{claudeFile: text, userFile: text, projectFile: text, ownFile: text, flagFile: text, managedFile: text})
	w.flags.Dir = w.root + "/[cwd]"
	w.flags.Settings = append(w.flags.Settings, text)
	w.flags.DenyWrite = []string{"y", "/z", "~/h", " s"}
	equal(t, w.paths(w.load().Policy.Files.DenyWrite),
		"home/.claude/x home/.config/deadbolt/x project/x project/x flag/x [cwd]/x [cwd]/y /z home/h [cwd]/ s managed/x")
}

func TestOrdinaryPaths(t *testing.T) {
	w := newWorld(t, files{flagFile: `{"permissions":{"additionalDirectories":["/opt/[a]","../docs/"]},
		"sandbox":{"network":{"allowUnixSockets":["/run/a.sock","~/b.sock","@c"]},"filesystem":{"denyRead":[{"path":"*.env","literal":true}]}}}`})
	p := w.load().Policy
	equal(t, w.paths(p.Files.AllowWrite), "/opt/[a] docs")
	equal(t, w.paths(p.Network.UnixSockets), "/run/a.sock home/b.sock @c")
	equal(t, w.paths(p.Files.DenyRead), "flag/*.env")
}

func TestGrantThatLooksAbsoluteWarns(t *testing.T) {
	w := newWorld(t, files{flagFile: sandbox(`"filesystem":{"allowWrite":["/tmp/build","/dist"]}`)})
	const want = `flag/settings.json:1: filesystem.allowWrite: "/tmp/build" means flag/tmp/build; for the absolute path write "//tmp/build"`
	equal(t, w.notices(w.load()), want)
	must(t, os.Mkdir(w.root+"/flag/tmp", 0o755))
	equal(t, w.notices(w.load()), "")
}

func TestPermissionPaths(t *testing.T) {
	for _, c := range []struct{ file, pattern, allow, deny string }{
		{projectFile, ".env", "", "project|**/.env"},
		{projectFile, "./.env", "", "project/.env"},
		{projectFile, "*.pem", "", "project|**/*.pem"},
		{projectFile, "secrets/", "", "project|**/secrets"},
		{projectFile, "secrets/**", "", "project|**/secrets"},
		{projectFile, "./secrets/**", "", "project/secrets"},
		{projectFile, "a/b/**", "", "project/a/b"},
		{projectFile, "**", "", "project"},
		{projectFile, "../up/**", "up", "up"},
		{projectFile, "~/.aws/**", "home/.aws", "home/.aws"},
		{projectFile, "//etc/x", "/etc/x", "/etc/x"},
		{projectFile, "/lib/**", "", "project/lib"},
		{projectFile, "/etc/shadow", "", "project/etc/shadow /etc/shadow"},
		{claudeFile, "./.env", "", "project/.env"},
		{claudeFile, "/srv/**", "home/.claude/srv", "home/.claude/srv /srv"},
		{claudeFile, "/**/*.pem", "home/.claude|**/*.pem", "home/.claude|**/*.pem"},
	} {
		t.Run(c.pattern, func(t *testing.T) {
			rules := func(list, tool string) *world {
				return newWorld(t, files{c.file: fmt.Sprintf(`{"permissions":{%q:["%s(%s)"]}}`, list, tool, c.pattern)})
			}
			w := rules("allow", "Edit")
			equal(t, w.paths(w.trusted().Policy.Files.AllowWrite), c.allow)
			w = rules("deny", "Edit")
			equal(t, w.paths(w.load().Policy.Files.DenyWrite), c.deny)
			w = rules("deny", "Read")
			equal(t, w.paths(w.load().Policy.Files.DenyRead), c.deny)
		})
	}
}

func TestPermissionRulesReachBothLayers(t *testing.T) {
	w := newWorld(t, files{claudeFile: `{"permissions":{
		"allow":["Bash(npm test)","WebFetch(domain:Docs.Test)","WebSearch","Read(~/.ssh/**)","Write(~/x)","Edit","Bash(broken"],
		"ask":["Bash(git push *)"],
		"deny":["WebFetch(domain:*.bad.test)","Read","mcp__*","Read(!.env.example)"],
		"defaultMode":"bypassPermissions","disableBypassPermissionsMode":"disable","somethingNew":1}}`})
	r := w.load()
	p := r.Policy
	equal(t, hostList(p.Network.Allow), "docs.test")
	equal(t, hostList(p.Network.Deny), "*.bad.test")
	equal(t, len(p.Files.AllowRead)+len(p.Files.AllowWrite)+len(p.Files.DenyRead), 0)
	equal(t, fmt.Sprint(len(p.Commands.Allow), len(p.Commands.Ask), len(p.Commands.Deny)), "3 1 4")
	equal(t, p.Commands.DefaultMode.Value, "default")
	equal(t, len(r.Notices), 2)
	contains(t, r.Notices[0], `"Bash(broken" is not a rule`)
	contains(t, r.Notices[1], "the path stays closed")
}

func TestWriteGrantDoesNotReopenAPermissionDenial(t *testing.T) {
	w := newWorld(t, files{claudeFile: `{"permissions":{"allow":["Edit(~/**/*.ts)","Edit(~/secrets/a)"],"deny":["Read(~/secrets/**)"]}}`})
	readable := func(name string) bool {
		return policy.NewMatcher(w.load().Policy.Files, false).Read(w.dirs.Home + "/secrets/" + name).Allowed()
	}
	equal(t, readable("x.ts"), false)
	equal(t, readable("a"), false)
	w.flags.AllowRead = []string{"~/secrets/public"}
	equal(t, readable("public"), true)
	equal(t, readable("a"), false)
}

func TestNewerFilesystemForm(t *testing.T) {
	w := newWorld(t, files{flagFile: sandbox(`"filesystem":{"allow":["a",{"path":["b","c"]}],
		"deny":["d",{"path":"e","access":"write"}],"ask":[{"path":"f","reason":"why"}]}`)})
	f := w.load().Policy.Files
	equal(t, w.paths(f.AllowWrite), "flag/a flag/b flag/c")
	equal(t, w.paths(f.DenyWrite), "flag/d flag/e flag/f")
	equal(t, w.paths(f.DenyRead), "flag/d flag/f")
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"~/a/**", "//a/../b", "/x/[id]/*.{a,b}", `a\*b`, "$HOME", "{a,{b/c,d}}/..", "[", "**/*", `*\`} {
		f.Add(seed)
	}
	w := newWorld(f, nil)
	f.Fuzz(func(t *testing.T, entry string) {
		r := &reader{layer: layer{place: place{path: "file", anchor: w.root}}, dirs: w.dirs}
		n := &jsonc.Node{Text: entry}
		rules, err := r.pathRules(n, r.spelling(denyRead))
		if err == nil && len(rules) == 0 {
			t.Fatal("neither a rule nor an error")
		}
		more, _ := r.toolPaths(n, entry, true)
		for _, rule := range append(rules, more...) {
			if !path.IsAbs(rule.Base) || path.Clean(rule.Base) != rule.Base || strings.Contains(rule.String(), "\x00") ||
				!doublestar.ValidatePattern(rule.Glob) || strings.HasPrefix(rule.Glob, "/") {
				t.Fatalf("malformed rule %#v", rule)
			}
		}
	})
}
