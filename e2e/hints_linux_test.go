package e2e

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// hintedJob fails in a new project, and works once its first hint has been followed.
type hintedJob struct {
	name  string
	needs string // programs, and "guard", "mounts" or "user" for what the pass must have
	setup string // run outside
	with  func(*testbed.Bed)
	in    string // a subfolder to start in
	job   string
	hint  string // a regexp for all of it; $WORK is expanded
	check string // run outside afterwards

	hidesStatus bool // it exits with 0 all the same
}

const workspace = `git init -q && mkdir -p packages/app packages/lib &&
	echo '{"name": "top", "private": true}' >package.json && echo 'packages: ["packages/*"]' >pnpm-workspace.yaml &&
	echo '{"name": "app"}' >packages/app/package.json && echo '{"name": "lib", "version": "1.0.0"}' >packages/lib/package.json`

func withSecret(b *testbed.Bed) { b.Setenv("JWT_SECRET", "dummy"); b.Setenv("OTHER_TOKEN", "dummy") }

var hintedJobs = []hintedJob{
	{name: "mktemp", needs: "guard mounts", job: `mktemp -d /tmp/b.XXXXXX`, hint: "tmp"},
	{name: "log in tmp", needs: "guard mounts", job: `echo built >/tmp/hinted-build.log`, hint: "tmp", check: `test ! -e /tmp/hinted-build.log`},
	{
		name: "tmpfile", needs: "guard mounts gcc", job: `./a.out`, hint: "tmp",
		setup: `printf '#include <stdio.h>\nint main(void) { return !tmpfile(); }' | gcc -x c -`,
	},

	{name: "socket in tmp", needs: "guard mounts", job: `probe serve unix /tmp/hinted.sock probe dial unix /tmp/hinted.sock`, hint: "tmp"},
	{name: "jps", needs: "guard mounts jps", job: `jps | grep Jps`, hint: "tmp"},

	{name: "variable in the line", with: withSecret, job: `test -n "$JWT_SECRET"`, hint: "env JWT_SECRET"},
	{
		name: "variable in a test", needs: "python3", with: withSecret, job: `python3 -m unittest discover -s tests`, hint: "env JWT_SECRET",
		setup: `mkdir tests && printf 'import os, unittest\nclass T(unittest.TestCase):\n def test(s): os.environ["JWT_SECRET"]' >tests/test_auth.py`,
	},
	{
		name: "variable behind make", needs: "make", with: withSecret, job: `make check`, hint: "env JWT_SECRET",
		setup: `printf 'check:\n\t@sh check.sh\n' >Makefile && echo 'test -n "$JWT_SECRET"' >check.sh`,
	},

	{name: "unshare", needs: "guard mounts user unshare", job: `unshare -r true`, hint: "namespaces"},

	{name: "remove a file", needs: "guard", setup: `echo a >../keep.txt`, job: `rm ../keep.txt && test ! -e ../keep.txt`, hint: "write $WORK/keep.txt", check: `test ! -e ../keep.txt`},
	{name: "remove a folder", needs: "guard", setup: `mkdir -p ../old/a && echo a >../old/a/f`, job: `rm -r ../old`, hint: "write $WORK/old", check: `test ! -e ../old`},
	{name: "move a file in", needs: "guard mounts", setup: `echo a >../in.txt`, job: `mv ../in.txt .`, hint: "write $WORK/in.txt", check: `test ! -e ../in.txt && grep a in.txt`},
	{name: "change a mode", needs: "guard", setup: `echo a >../run.sh`, job: `chmod +x ../run.sh`, hint: "write $WORK/run.sh", check: `test -x ../run.sh`},
	{name: "new file", needs: "guard", job: `echo a >../out.log`, hint: "write $WORK/out.log", check: `grep a ../out.log`},
	{name: "new folders", needs: "guard", job: `mkdir -p ../out/a && touch ../out/a/f`, hint: "write $WORK/out", check: `test -f ../out/a/f`},
	{name: "empty folder", needs: "guard", job: `mkdir -m 700 ../out`, hint: "write $WORK/out", check: `ls -ld ../out | grep '^drwx------'`},
	{name: "exclusive file", needs: "guard python3", job: `python3 -c 'open("../a.lock", "x")'`, hint: "write $WORK/a.lock", check: `test -f ../a.lock`},
	{name: "copy a folder", needs: "guard mounts", setup: `mkdir site && touch site/new`, job: `cp -r site ../out`, hint: "write $WORK/out", check: `test "$(ls -A ../out)" = new`},
	{name: "archive", needs: "guard mounts ar", setup: `mkdir ../lib && echo a >f`, job: `ar q ../lib/a.a f`, hint: "write $WORK/lib", check: `ar t ../lib/a.a | grep f`},
	{name: "copy a file", needs: "guard", setup: `echo a >f`, job: `cp f ../f.txt`, hint: "write $WORK/f.txt", check: `grep a ../f.txt`},
	{name: "move a file out", needs: "guard mounts", setup: `echo a >f`, job: `mv f ../f.txt`, hint: "write $WORK/f.txt", check: `grep a ../f.txt && test ! -e f`},
	{name: "move a folder out", needs: "guard mounts", setup: `mkdir d && echo a >d/f`, job: `mv d ../out`, hint: "write $WORK/out", check: `grep a ../out/f && test ! -e d`},
	{
		name: "push to a folder", needs: "guard git", setup: `git init -q --bare ../r.git && git init -q && git commit -qm a --allow-empty && git remote add o "$PWD/../r.git"`,
		job: `git push o HEAD:refs/heads/a`, hint: "write $WORK/r.git", check: `git -C ../r.git log a`,
	},
	{
		name: "a tool's folder", needs: "guard", setup: `mkdir -p ~/.tool/a ~/.tool/b && echo 'for d in a b; do date >~/.tool/$d/f || exit; done' >tool`,
		job: `sh tool`, hint: "write $WORK/home/.tool", check: `test -f ~/.tool/b/f`,
	},
	{name: "behind a pipe", needs: "guard", hidesStatus: true, job: `mkdir ../out 2>&1 | tail -5`, hint: "write $WORK/out", check: `test -d ../out`},
	{name: "before a command that succeeds", needs: "guard", hidesStatus: true, job: `mkdir ../out; echo done`, hint: "write $WORK/out", check: `test -d ../out`},
	{name: "variable in a success", with: withSecret, hidesStatus: true, job: `echo "key=$JWT_SECRET" >out`, hint: "env JWT_SECRET", check: `grep dummy out`},
	{name: "hidden file behind a pipe", hidesStatus: true, setup: `mkdir ~/.kube && echo a >~/.kube/config`, job: `cat ~/.kube/config | head`, hint: "read $WORK/home/.kube/config"},
	{
		name: "replace a folder", needs: "guard", setup: `mkdir site ../out && touch site/new ../out/old`,
		job: `rm -rf ../out && cp -r site ../out`, hint: "write $WORK/out", check: `test "$(ls -A ../out)" = new`,
	},
	{
		name: "edit in place", needs: "guard", setup: `mkdir ../lib && echo a >../lib/f`,
		job: `sed -i s/a/b/ ../lib/f`, hint: "write $WORK/lib", check: `grep b ../lib/f`,
	},
	{
		name: "workspace", needs: "guard pnpm git", setup: workspace, in: "packages/app", job: `pnpm add --offline 'lib@workspace:*'`,
		hint: "write $WORK/project", check: `test -f node_modules/lib/package.json && ! ls -A ../.. | grep _tmp_`,
	},

	{name: "hidden file in the line", setup: `mkdir ~/.kube && echo a >~/.kube/config`, job: `cat ~/.kube/config`, hint: "read $WORK/home/.kube/config"},
	{
		name: "hidden file in code", needs: "python3", job: `python3 deploy.py`, hint: "read $WORK/home/.aws/credentials",
		setup: `mkdir ~/.aws && echo a >~/.aws/credentials && echo 'import os; open(os.path.join(os.environ["HOME"], ".aws", "credentials"))' >deploy.py`,
	},
	{
		name: "signed commit", needs: "guard git gpg gpgconf", with: withGnuPG, setup: `git init -q`, hint: "gpg",
		job: `git commit -S --allow-empty -m signed`, check: `git verify-commit HEAD`,
	},
	{
		name: "commit signed with an SSH key", needs: "git ssh-keygen testnet", job: `git commit --allow-empty -m signed`, hint: "read $WORK/home/.ssh/signing",
		setup: `git init -q && mkdir -p ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/signing &&
			git config gpg.format ssh && git config commit.gpgsign true && git config user.signingkey ~/.ssh/signing.pub`,
		check: `git cat-file commit HEAD | grep 'SSH SIGNATURE'`,
	},
	{
		name: "a library's own file", needs: "python3", job: `python3 -c 'import netrc; netrc.netrc()'`, hint: "read $WORK/home/.netrc",
		setup: `echo 'machine a.test login a password dummy' >~/.netrc && chmod 600 ~/.netrc`,
	},
	{name: "ssh with no agent", needs: "user guard testnet ssh /usr/sbin/sshd", with: withSSHServer, job: `ssh -F ~/.ssh/config "$SERVER" true`, hint: "read $WORK/home/.ssh/id_ed25519"},
}

func TestGnuPGHintComesOnlyWhileItHelps(t *testing.T) {
	t.Parallel()
	needsGuard(t)
	testbed.Needs(t, "gpg", "gpgconf", "bwrap")
	b := testbed.New(t)
	withGnuPG(b)
	const signThenFail = "echo x | gpg --clearsign; false"
	b.Deadbolt("allow", "socket", strings.TrimSpace(b.Run("gpgconf", "--list-dirs", "agent-socket").OK().Stdout)).OK()
	b.Deadbolt("run", "-c", signThenFail).Fails().Lacks("BEGIN PGP SIGNATURE").Err("deadbolt allow gpg")
	b.Deadbolt("allow", "gpg").OK()
	for _, engine := range []string{"auto", "bubblewrap"} {
		b.Deadbolt("run", "--engine", engine, "-c", signThenFail).Fails().Out("BEGIN PGP SIGNATURE").Lacks("allow gpg|unsafe permissions")
	}
	b.Deadbolt("run", "-c", "rm ~/.gnupg/trustdb.gpg").Fails().Err("to change the keyring, run it outside")
	b.Run("gpgconf", "--kill", "gpg-agent").OK()
	b.Await("the agent to end", func() bool { return !b.Exists("~/.gnupg/S.gpg-agent") })
	b.Deadbolt("run", "-c", signThenFail).Fails().Lacks("BEGIN PGP SIGNATURE").Err("deadbolt allow gpg")
}

func withGnuPG(b *testbed.Bed) {
	b.Run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", "Test <test@example.test>", "ed25519").OK()
	b.T().Cleanup(func() {
		stop := exec.Command("gpgconf", "--kill", "all") //nolint:noctx // the test's context has ended
		stop.Env = b.Env
		_ = stop.Run()
	})
}

func withSSHServer(b *testbed.Bed) {
	b.Write("~/.ssh/config", "IdentityFile "+b.Path("~/.ssh/id_ed25519")+"\nBatchMode yes\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n")
	key, hostKey := b.Path("~/.ssh/id_ed25519"), b.Work+"/hostkey"
	for _, path := range []string{key, hostKey} {
		b.Run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path).OK()
	}
	host := b.Host("shell")
	host.TCP(22, func(c *net.TCPConn) {
		if f, err := c.File(); err == nil {
			defer f.Close()
			sshd := b.Command("/usr/sbin/sshd", "-i", "-f", os.DevNull, "-h", hostKey, "-o", "StrictModes=no", "-o", "AuthorizedKeysFile="+key+".pub")
			sshd.Stdin, sshd.Stdout = f, f
			_ = sshd.Run()
		}
	})
	b.Setenv("SERVER", host.Name)
	b.Deadbolt("allow", "host", host.Name).OK()
}

func (j hintedJob) skipUnlessAble(t *testing.T) {
	for need := range strings.FieldsSeq(j.needs) {
		has, isAbility := map[string]bool{"guard": testbed.Guard(), "mounts": testbed.Engine() != "landlock", "user": os.Getuid() != 0}[need]
		if !isAbility {
			testbed.Needs(t, need)
		} else if !has {
			t.Skip("this pass has no " + need)
		}
	}
}

func TestFirstHintMakesTheJobWork(t *testing.T) {
	t.Parallel()
	for _, j := range hintedJobs {
		t.Run(j.name, func(t *testing.T) {
			t.Parallel()
			j.follow(t)
		})
		t.Run(j.name+" in a session", func(t *testing.T) {
			t.Parallel()
			j.follow(t, "--session", "work")
		})
	}
}

func (j hintedJob) follow(t *testing.T, flags ...string) {
	j.skipUnlessAble(t)
	b := testbed.New(t)
	if j.with != nil {
		j.with(b)
	}
	b.Run("sh", "-c", j.setup).OK()
	b.Project = b.Path(j.in)
	run := slices.Concat([]string{"run"}, flags, []string{"-c", j.job})

	failed := b.Deadbolt(run...)
	if !j.hidesStatus {
		failed.Fails()
	}
	_, rest, _ := strings.Cut(failed.Stderr, "\n  to allow it: ")
	hint, _, _ := strings.Cut(rest, "\n")
	if want := "^deadbolt allow " + strings.ReplaceAll(j.hint, "$WORK", regexp.QuoteMeta(b.Work)) + "$"; !regexp.MustCompile(want).MatchString(hint) {
		t.Fatalf("the first hint does not match %s:\n%s", want, failed)
	}
	b.Run("sh", "-c", hint).OK()
	b.Deadbolt(run...).OK().Lacks("deadbolt: blocked")
	b.Deadbolt("stop")
	b.Run("sh", "-c", j.check).OK()
	b.Run("find", b.Work, "-name", ".deadbolt-removed-*").Lacks("removed")
}

// Git blames local changes for a hidden file, and an archiver names no rule.
func TestHiddenFileInTheWayIsNamed(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "git", "tar")
	b := testbed.New(t)
	b.Run("sh", "-c", `git init -q -b main && mkdir keys src && echo a >keys/k && echo a >sample && git add . && git commit -qm a &&
		git checkout -qb other && echo b >sample && git commit -qam b && git checkout -q main`).OK()
	hiding := func(job string) []string {
		return []string{"run", "--deny-read", "sample", "--deny-read", "keys", "-c", job}
	}

	for _, job := range []string{"git merge other", "git checkout other"} {
		b.Deadbolt(hiding(job)...).Fails().Err("/sample: .*git needed to change it")
	}
	b.Deadbolt(hiding(`tar cf "$TMPDIR/all.tar" .`)...).Fails().Err("/keys: .*tar reads the folder")
	for _, job := range []string{"git merge missing", "cp missing .", "tar xf missing -C .", `cp -r src missing "$TMPDIR"`} {
		b.Deadbolt(hiding(job)...).Fails().Lacks("deadbolt: blocked")
	}
	b.Deadbolt("run", "-c", `git merge other && tar cf "$TMPDIR/all.tar" .`).OK()
	b.Run("grep", "b", "sample").OK()
}

// A failure that no grant would mend gets none.
func TestNoHintThatCannotWork(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	withSecret(b)
	b.Write("notes.txt", "nothing\n")
	for _, job := range []string{`grep JWT_SECRET notes.txt`, `grep sudo notes.txt`, `test -n "${JWT_SECRET:-}x" && false`, `false`} {
		b.Deadbolt("run", "-c", job).Fails().Lacks("deadbolt:")
	}
	b.Deadbolt("run", "-c", `JWT_SECRET=own; echo $JWT_SECRET | cat`).OK().Lacks("deadbolt:")
	if os.Getuid() != 0 && testbed.Guard() {
		b.Deadbolt("run", "touch", "/usr/hinted").Fails().Err("without the sandbox either").Lacks("to allow it")
	}
}
