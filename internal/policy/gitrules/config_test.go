package gitrules

import (
	"strings"
	"testing"
)

const (
	origin   = "[remote \"origin\"]\nurl = git@host.test:me/x.git\n"
	upstream = "[remote \"upstream\"]\nurl = https://other.test/x\n"
)

func check(old, next string) *Refusal {
	return Change{
		Old: []byte(old), Original: []byte(old), New: KeepTrace([]byte(old), []byte(next)),
		MayPush:     func(d Destination) bool { return d.Host == "approved.test" || d.Path == "origin" },
		MayCheckOut: func(worktree string) bool { return worktree == "../../../sub" },
	}.Check()
}

func TestHarmlessChanges(t *testing.T) {
	const hooks = "[core]\nhooksPath = .husky\n"
	for name, c := range map[string][2]string{
		"init":                 {"", "[core]\n\trepositoryformatversion = 0\n\tfileMode = true\n\tbare\n"},
		"signing":              {"", "[user]\nsigningKey = AB\n[gpg]\nformat = ssh\n[blame]\nignoreRevsFile = .revs\n"},
		"first remote":         {"", origin},
		"further remote":       {origin, origin + upstream},
		"upstream branch":      {origin, origin + "[branch \"a.b\"]\nremote = origin\nmerge = refs/heads/a.b\n"},
		"local upstream":       {origin, origin + "[branch \"a\"]\nremote = .\n"},
		"approved URL":         {origin, "[remote \"origin\"]\nurl = https://me:p%40ss@approved.test/x\n"},
		"renamed remote":       {origin, strings.Replace(origin, "origin", "home", 1)},
		"removed remote":       {origin + "proxy = x\n", ""},
		"the host's own hooks": {hooks, "[user]\nname = A\n" + hooks + "filemode = false\n"},
		"renamed branch":       {"[branch \"a\"]\nmergeOptions = -sx\n", "[branch \"b\"]\nmergeOptions = -sx\n"},
		"submodule":            {"", "[submodule \"s\"]\nurl = ../s.git\nupdate = rebase\n[core]\nworktree = ../../../sub\n"},
	} {
		if r := check(c[0], c[1]); r != nil {
			t.Errorf("%s: %v", name, r)
		}
	}
}

func TestRefusalsNameTheKey(t *testing.T) {
	for _, c := range []struct{ key, old, next string }{
		{"core.fsmonitor", "", "[core]\nfsmonitor = x"},
		{"core.fsmonitor", "", "[user]name=a\r\n[CORE] FsMonitor=x"},
		{"core.hookspath", "[core]\nhooksPath = a\n", "[core]\nhooksPath = b\n"},
		{"core.hookspath", "[core]\nhooksPath = /dev/null\n", ""},
		{"core.pager", "[core]\npager = a\n[include]\npath = b\n", "[include]\npath = b\n[core]\npager = a\n"},
		{"core.pager", "[core]\npager = a\n", "[core]\npager = a\npager = b\n"},
		{"gpg.ssh.program", "", "[gpg \"ssh\"]\nprogram = x"},
		{"commit.template", "", "[commit]\ntemplate = ~/.netrc"},
		{"alias.st", "", "[alias]\nst = !x"},
		{"filter.a.clean", "", "[filter.A]\nclean = x"},
		{"includeif.gitdir:/.path", "", "[includeIf \"gitdir:/\"]\npath = x"},
		{"url.x.insteadof", "", "[url \"x\"]\ninsteadOf = y"},
		{"core.x.filemode", "", "[core \"x\"]\nfilemode = true"},
		{"some.futurekey", "", "[some]\nfutureKey = 1"},
		{"core.worktree", "", "[core]\nworktree = /home"},
		{"submodule.s.update", "", "[submodule \"s\"]\nupdate = \"!x\""},
		{"remote.a.uploadpack", "", "[remote \"a\"]\nuploadpack = x"},
		{"remote.a.url", "", "[remote \"a\"]\nurl = ext::sh -c x"},
		{"remote.a.url", "", "[remote \"a\"]\nurl = helper://x"},
		{"remote.a.url", "", "[remote \"a\"]\nurl = ssh://-oProxyCommand=x/y"},
		{"remote.origin.url", origin, "[remote \"origin\"]\nurl = git@host.test:them/x.git\n"},
		{"remote.origin.url", origin, origin + "url = https://other.test/x\n"},
		{"remote.origin.pushurl", origin, origin + "pushurl = /tmp/x\n"},
		{"remote.origin.url", origin + "url = o:x\npushurl = p:x\n", origin + "url = o:x\n"},
		{"remote.upstream.url", origin + upstream, upstream},
		{"remote.upstream.url", origin + upstream, origin + "[remote \"upstream\"]\nurl = o:x\n"},
		{"remote.pushdefault", origin + upstream, origin + upstream + "[remote]\npushDefault = upstream\n"},
		{"branch.a.remote", origin, origin + "[branch \"a\"]\nremote = https://other.test/x\n"},
		{"remote.home.url", string(KeepTrace([]byte(origin), nil)), "[remote \"home\"]\nurl = o:x\n"},
		{"", origin, "[user]\nname = swallows the next line\\"},
		{"", "", "[core \"fsmonitor\x00\"]\nx = y"},
		{"", "", "[core\nfsmonitor = x"},
		{"", "", strings.Repeat("\n", MaxConfig+1)},
	} {
		if r := check(c.old, c.next); r == nil || r.Key != c.key {
			t.Errorf("%.80q: got %v, want a refusal of %q", c.next, r, c.key)
		}
	}
}

func TestPushesAreJudgedAgainstTheOriginal(t *testing.T) {
	c := Change{Original: []byte(origin), MayPush: func(Destination) bool { return false }}
	if c.New = []byte(origin); c.Check() != nil {
		t.Errorf("putting the remote back: %v", c.Check())
	}
	c.New = []byte("[remote \"origin\"]\nurl = https://token@other.test/x\n")
	if r := c.Check(); r == nil || r.Destination.Host != "other.test" || strings.Contains(r.String(), "token") {
		t.Errorf("another URL: %v", r)
	}
	if c.Original, c.Overlay = nil, true; c.Check() == nil {
		t.Error("a worktree's config may set a URL")
	}
}

func TestDestinations(t *testing.T) {
	for url, want := range map[string]Destination{
		"https://a.test/x":             {Host: "a.test", Port: 443},
		"ssh://git@[::1]:2222/x":       {Host: "::1", Port: 2222},
		"git@a.test:x":                 {Host: "a.test", Port: 22},
		"https://a.test@b.test/x":      {Host: "b.test", Port: 443},
		"../a:b":                       {Path: "../a:b"},
		"file:///srv/x":                {Path: "/srv/x"},
		"https://b.test#@a.test/":      {},
		`https://b.test\@a.test/`:      {},
		"https://a.test%2eb.test:x/":   {},
		"https://x.a.test%2eb.test/":   {},
		"ssh://b.test%2f@a.test/x":     {},
		"ssh://a.test/x@[b.test]/y":    {},
		"a.test:x@[b.test]:y":          {},
		"https://u@b.test@a.test/path": {},
	} {
		if got, _ := parseURL(url); got != want {
			t.Errorf("%s: got %+v, want %+v", url, got, want)
		}
	}
}

func TestPointerTargets(t *testing.T) {
	for content, want := range map[string]string{
		"gitdir: ../a b\r\n": "../a b", "": "", "not a pointer": "",
		"gitdir:../a": "?", "gitdir: a\nb": "?", "gitdir: a\x00/b": "?", "gitdir:  a": "?",
	} {
		got, ok := Target(DotGit, []byte(content))
		if !ok {
			got = "?"
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
