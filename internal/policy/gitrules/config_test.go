package gitrules

import (
	"strings"
	"testing"
)

const (
	origin   = "[remote \"origin\"]\nurl = git@host.test:me/x.git\n"
	upstream = "[remote \"upstream\"]\nurl = https://other.test/x\n"
	twin     = "[remote \"twin\"]\nurl = git@host.test:me/x.git\nmirror\n"
)

func check(old, next string) *Refusal {
	return Change{
		Old: []byte(old), Original: []byte(old), New: KeepTrace([]byte(old), []byte(next)),
		MayContact:  func(d Destination) bool { return d.Host == "approved.test" || d.Path == "origin" },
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
		"packing":              {"", "[gc]\nbigPackThreshold = 2g\n[core]\nsharedRepository = 1\n[extensions]\nrefStorage = reftable\n"},
		"mirror clone":         {"", "[core]\nbare = true\n" + origin + "mirror = true\n"},
		"further mirror":       {origin, origin + upstream + "mirror = true\n"},
		"the host's mirror":    {origin + "mirror\n", origin + "mirror\n" + upstream},
		"review refspec":       {origin, origin + "push = HEAD:refs/for/main\n"},
		"partial clone":        {"", "[remote \"origin\"]\nurl = https://approved.test/x\npromisor = true\npartialCloneFilter = blob:none\n"},
		"the host's promisor":  {origin + "promisor\n", origin + "promisor\n" + upstream},
		"fetch the only one":   {origin, origin + "[fetch]\nall\n"},
		"submodule beside":     {origin, origin + "[submodule \"s\"]\nurl = git@host.test:me/s.git\n"},
		"submodule":            {"", "[submodule \"s\"]\nurl = https://approved.test/s.git\nupdate = rebase\n[core]\nworktree = ../../../sub\n"},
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
		{"remote.origin.url", origin + "pushurl = p:x\n", "[remote \"origin\"]\nurl = o:x\npushurl = p:x\n"},
		{"remote.upstream.promisor", origin + upstream, origin + upstream + "promisor = 2\n"},
		{"remote.upstream.partialclonefilter", origin + upstream, origin + upstream + "partialCloneFilter = blob:none\n"},
		{"remote.origin.promisor", "", origin + "promisor\n"},
		{"remote.o:x.promisor", "", "[remote \"o:x\"]\npromisor\n"},
		{"remote.ext::x.promisor", "", "[remote \"ext::x\"]\npromisor\n"},
		{"extensions.partialclone", origin + upstream, origin + upstream + "[extensions]\npartialClone = upstream\n"},
		{"fetch.all", origin + upstream, origin + upstream + "[fetch]\nall = yes\n"},
		{"fetch.all", "[fetch]\nall\n" + origin, "[fetch]\nall\n" + origin + upstream},
		{"submodule.s.url", origin, origin + "[submodule \"s\"]\nurl = https://other.test/s\n"},
		{"remote.origin.mirror", origin, origin + "mirror = true\n"},
		{"remote.origin.mirror", "", origin + "mirror = true\n"},
		{"remote.origin.mirror", "[core]\nbare\n" + origin + "mirror\n", origin + "mirror\n"},
		{"remote.upstream.mirror", origin + upstream, origin + upstream + "mirror\n"},
		{"remote.twin.mirror", origin + twin, origin + twin + "[remote]\npushDefault = twin\n"},
		{"remote.origin.push", origin, origin + "push = +HEAD\n"},
		{"remote.origin.push", origin, origin + "push = :refs/heads/main\n"},
		{"remote.origin.push", origin, origin + "push = HEAD:refs/heads/main\n"},
		{"push.default", "", "[push]\ndefault = matching"},
		{"push.followtags", "", "[push]\nfollowTags"},
		{"submodule.recurse", "", "[submodule]\nrecurse = 1k"},
		{"extensions.refstorage", "", "[extensions]\nrefStorage = files:///other/.git"},
		{"receive.denycurrentbranch", "", "[receive]\ndenyCurrentBranch = updateInstead"},
		{"core.sharedrepository", "", "[core]\nsharedRepository = 0666"},
		{"maintenance.prefetch.enabled", "", "[maintenance \"prefetch\"]\nenabled"},
		{"submodule.s.gitdir", "", "[submodule \"s\"]\ngitdir = .git/modules/../../../x"},
		{"pager.log", "", "[pager]\nlog = x"},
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
	c := Change{Original: []byte(origin), MayContact: func(Destination) bool { return false }}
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

func TestTheUsersOwnConfigCounts(t *testing.T) {
	for inherited, key := range map[string]string{"[fetch]\nall": "fetch.all", "[remote]\npushDefault = upstream": "remote.pushdefault"} {
		c := Change{Inherited: []byte(inherited), New: []byte(origin), MayContact: func(Destination) bool { return false }}
		if r := c.Check(); r != nil {
			t.Errorf("%q, the first remote: %v", inherited, r)
		}
		c.Old, c.Original, c.New = c.New, c.New, []byte(origin+upstream)
		if r := c.Check(); r == nil || r.Key != key {
			t.Errorf("%q, a further remote: %v", inherited, r)
		}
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
