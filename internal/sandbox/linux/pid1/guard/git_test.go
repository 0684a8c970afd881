//go:build linux

package guard

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

const (
	harmless = "[user]\n\tname = A\n"
	harmful  = "[core]\n\tfsmonitor = ./run\n"
	head     = "ref: refs/heads/main\n"
)

// caughtUp makes a call, which the guard serves only after judging closed drafts.
func (b *bed) caughtUp() { b.must(put("/dev/null", "")) }

func TestHooksAtAnyDepth(t *testing.T) {
	b := newBed(t)
	b.must(put("a/b/.git/hooks/pre-push", "host"), put("a/bare/HEAD", head), os.Mkdir("a/bare/hooks", 0o755))
	b.confine(func() {
		for _, hooks := range []string{"a/b/.git/hooks", "a/bare/hooks"} {
			b.fails(unix.EACCES, routes(b, hooks+"/pre-commit")...)
			b.must(put(hooks+"/pre-commit.sample", ""), os.Chmod(hooks+"/pre-commit.sample", 0o755))
			b.fails(unix.EACCES, os.Rename(hooks+"/pre-commit.sample", hooks+"/pre-commit"))
		}
		const hook = "a/b/.git/hooks/pre-push"
		fd, err := unix.Open(hook, unix.O_RDONLY, 0)
		b.must(err)
		defer unix.Close(fd)
		b.fails(unix.EACCES, put(hook, "x"), put(ownFD(fd), "x"), os.Chmod(hook, 0o755), unix.Fchmod(fd, 0o755),
			os.Chmod(ownFD(fd), 0o755), os.Link(hook, "alias"), os.Truncate(hook, 0))
		b.holds(hook, "host")

		b.must(os.RemoveAll("a/bare/hooks"), put("src/hooks/pre-commit", ""))
		b.fails(unix.EXDEV, os.Rename("src/hooks", "a/bare/hooks"))
		b.fails(unix.EACCES, os.Symlink("../../src/hooks", "a/bare/hooks"))
		b.must(os.Rename("a/b", "moved"), os.RemoveAll("moved"))
	})
}

func TestBecomingAGitFolder(t *testing.T) {
	b := newBed(t)
	b.confine(func() {
		b.must(put("hooked/hooks/post-checkout", ""), put("configured/config", harmful), put("pointed/commondir", "../configured"),
			os.Mkdir("linked", 0o755), os.Symlink("../configured/config", "linked/config"), os.Mkdir("top", 0o755))
		for _, dir := range []string{"hooked", "configured", "pointed", "linked"} {
			b.must(put("file", head))
			_ = put(dir+"/HEAD", head) // refused when it is opened, or else when it is closed
			b.fails(unix.EACCES, os.Rename("file", dir+"/HEAD"), os.Link("file", dir+"/HEAD"),
				os.Symlink("refs/heads/main", dir+"/HEAD"), os.Rename(dir, "top/.git"), os.Symlink("../"+dir, "top/.git"))
			b.absent(dir+"/HEAD", "top/.git")
		}
		b.reported("core.fsmonitor")

		// Neither a socket, which the guard does not make, nor a barred folder passes for inspected.
		bound := make(chan error)
		go func() { bound <- unix.Mknod("configured/HEAD", unix.S_IFSOCK|0o755, 0) }()
		b.must(<-bound, os.Chmod("hooked", 0o200))
		b.fails(unix.EACCES, os.Rename("file", "configured/HEAD"), os.Rename("configured", ".git"), os.Rename("hooked", ".git"))
		b.must(os.Chmod("hooked", 0o755))

		// A descriptor or a second name from before gives no way in afterwards.
		b.must(put("clean/config", harmless), os.Link("clean/config", "alias"), put("clean/HEAD", head), put("alias", harmful))
		b.holds("clean/config", harmless)

		b.must(put("r/refs/remotes/origin/HEAD", ""), put("r/refs/remotes/origin/hooks/branch", ""))
		b.fails(unix.EXDEV, os.Rename("r/refs/remotes/origin", "out"), os.Rename("r/refs", "out"))
	})
}

func TestConfigReplacement(t *testing.T) {
	b := newBed(t)
	b.config.Files.Protect = append(b.config.Files.Protect, policy.PathRule{Base: b.project + "/.git/config", Role: policy.RoleGitConfig})
	b.must(put(".git/config", ""))
	b.confine(func() {
		lock, err := os.Create(".git/config.lock")
		b.must(err)
		defer lock.Close()
		_, err = lock.WriteString(harmless)
		b.must(err, os.Rename(lock.Name(), ".git/config"))
		_, err = lock.WriteString(harmful)
		b.must(err, put("next", harmful), os.Symlink("next", "link"))
		b.fails(unix.EACCES, os.Rename("next", ".git/config"), exchange("next", ".git/config"), os.Rename("link", ".git/config"),
			put(".git/config", harmless), os.Remove(".git/config"), os.Rename(".git", "away"), put(".git/remotes/origin", ""))
		b.absent(".git/config.lock")
	})
	b.holds(".git/config", harmless)
	b.reported("git config core.fsmonitor")
}

func TestConfigWrittenInPlace(t *testing.T) {
	b := newBed(t)
	b.confine(func() {
		b.must(os.MkdirAll("bad/.git", 0o755))
		file, err := os.Create("bad/.git/config")
		b.must(err)
		_, err = file.WriteString(harmful)
		b.holds("bad/.git/config", "")
		b.must(err, file.Close())

		b.must(put("old/.git/config", harmless), put("old/.git/config", harmful))
		b.holds("old/.git/config", harmless)
		b.caughtUp()
	})
	b.absent("bad/.git/config")
	b.holds("bad/.git/config.refused", harmful)
	b.holds("old/.git/config.refused", harmful)
	b.reported("core.fsmonitor")
	b.reported("kept as " + b.project + "/bad/.git/config.refused")
}

func TestDraftIsReadableOnceClosed(t *testing.T) {
	b := newBed(t)
	b.confine(func() {
		for i := range 100 {
			config := "r" + strconv.Itoa(i) + "/.git/config"
			b.must(put(config, harmless))
			b.holds(config, harmless)
			file, err := os.OpenFile(config, os.O_WRONLY|os.O_APPEND, 0)
			b.must(err)
			_, err = file.WriteString(harmless)
			b.must(err, file.Close())
			b.holds(config, harmless+harmless)
		}
	})
}

func TestDraftMovedWhileOpenKeepsItsContent(t *testing.T) {
	b := newBed(t)
	b.confine(func() {
		b.must(os.MkdirAll("r/.git", 0o755))
		file, err := os.Create("r/.git/config")
		b.must(err, os.Rename("r/.git/config", "notes"))
		_, err = file.WriteString(harmful)
		b.must(err, file.Close())
		b.holds("notes", harmful)
	})
}

func TestPointers(t *testing.T) {
	b := newBed(t)
	const module = "gitdir: ../.git/modules/sub\n"
	away := "gitdir: " + b.temp + "\n"
	b.must(put("old/.git", module), put(".git/HEAD", ""))
	b.confine(func() {
		b.must(put("sub/.git", module), put(".git/worktrees/w/HEAD", head), put(".git/worktrees/w/commondir", "../..\n"))
		b.must(put("new/.git", away), put("old/.git", away), put(".git/commondir", "../sub"))
		b.must(os.Symlink("sub", "link"), put("linked/.git", "gitdir: ../link\n"), put("file", away), os.Mkdir("moved", 0o755))
		b.fails(unix.EACCES, os.Rename("file", "moved/.git"), os.Link("file", "moved/.git"), os.Symlink(b.temp, ".git/modules"))
		b.absent("new/.git", ".git/commondir", "linked/.git")
		b.holds("old/.git", module)

		b.must(os.Mkdir("open", 0o755))
		file, err := os.Create("open/.git")
		b.must(err)
		t.Cleanup(func() { file.Close() })
		_, err = file.WriteString(away)
		b.must(err)
		b.holds("open/.git", "")
	})
	b.Finish()
	b.absent("open/.git")
	b.holds("sub/.git", module)
	b.holds(".git/worktrees/w/commondir", "../..\n")
}

func TestExactGrantLiftsAGitProtection(t *testing.T) {
	b := newBed(t)
	b.config.Files.AllowWrite = append(b.config.Files.AllowWrite, policy.PathRule{Base: b.project + "/a/.git/hooks/pre-commit"})
	b.confine(func() {
		b.must(put("a/.git/hooks/pre-commit", ""), os.Chmod("a/.git/hooks/pre-commit", 0o755))
		b.fails(unix.EACCES, put("a/.git/hooks/pre-push", ""))
	})
}

func TestStrayHead(t *testing.T) {
	b := newBed(t)
	b.confine(func() {
		b.must(put("a/HEAD", "notes"), put("a/hooks/pre-commit", ""), put("a/config", "key: value"),
			put("b/hooks/pre-commit", ""), put("b/HEAD", "notes"), put("b/new", "more"), os.Rename("b/new", "b/HEAD"))
		b.holds("b/HEAD", "more")

		b.must(put("a/HEAD", head))
		b.holds("a/HEAD", "notes")
		b.fails(unix.EACCES, os.Link("a/HEAD", "alias"), os.Rename("a", ".git"))
		b.must(os.Mkdir("a/objects", 0o755))
		b.fails(unix.EACCES, put("a/HEAD", head))

		// While it is open, it could become a HEAD.
		b.must(os.MkdirAll("c/hooks", 0o755))
		file, err := os.Create("c/HEAD")
		b.fails(unix.EACCES, put("c/hooks/pre-commit", ""))
		b.must(err, file.Close())
	})
}

func TestLaterLinksAndMovesCannotDivertAPointer(t *testing.T) {
	b := newBed(t)
	b.must(put("hosts/deep/.git", "gitdir: ../../store/hosts\n"), put("store/hosts/HEAD", head))
	b.confine(func() {
		b.must(put("own/.git", "gitdir: ../mine/git\n"), put("r/.git/config", "[remote \"origin\"]\nurl = ../remote\n"))
		b.must(os.Mkdir("prepared", 0o755), os.RemoveAll("store"))
		b.fails(unix.EACCES, os.Symlink(b.temp, "mine"), os.Symlink(b.temp, "store"), os.Symlink(b.temp, "remote"), os.Symlink(b.temp, "remote.git"))
		b.must(os.Symlink(b.temp, "prepared/git"), os.Symlink(b.temp, "link"))
		b.fails(unix.EACCES, os.Rename("link", "mine"))
		b.fails(unix.EXDEV, os.Rename("prepared", "mine"))

		// From its new place, the same text would lead to the temp folder.
		b.must(put("x/y/.git", "gitdir: ../../temp\n"))
		b.fails(unix.EXDEV, os.Rename("x/y", "y"))
		b.must(os.RemoveAll("own"), os.Symlink(b.temp, "mine"))
	})
}

func TestNestedRepositorysHooksPathAndIncludes(t *testing.T) {
	b := newBed(t)
	b.must(put("n/.git/config", "[core]\nhooksPath = tools/run\n[include]\npath = ../settings\n"), put("n/.git/HEAD", head))
	b.confine(func() {
		b.must(put("prepared/run/pre-commit", ""), put("prepared/tools/run/pre-commit", ""))
		b.fails(unix.EXDEV, os.Rename("prepared", "n/tools"), os.Rename("n/.git", "prepared/.git"))
		b.fails(unix.EACCES, os.Symlink("../prepared", "n/tools"), put("n/settings", harmful), put("n/tools/run/pre-commit", ""))
		b.must(put("n/tools/other", ""), os.Rename("n", "m"))
		b.fails(unix.EACCES, put("m/tools/run/pre-commit", ""), put("m/settings", harmful))
		b.must(os.RemoveAll("m"), put("m/tools/run/pre-commit", ""))
	})
}

// The guard remembers a folder for a moment, but not from one command to the next.
func TestRepositoryThatTheHostMakesBetweenTwoCommands(t *testing.T) {
	b := newBed(t)
	b.confine(func() {
		for i := range 10 { // so that some follow within that moment
			dir, made := strconv.Itoa(i), make(chan error)
			b.must(put(dir+"/run/pre-commit", "before"))
			go func() {
				made <- errors.Join(put(dir+"/.git/config", "[core]\nhooksPath = run\n"), put(dir+"/.git/HEAD", head))
			}()
			b.must(<-made)
			b.Begin()
			b.fails(unix.EACCES, put(dir+"/run/pre-commit", "after"))
			b.holds(dir+"/run/pre-commit", "before")
		}
	})
}

// The host's git writes through links in its own folder.
func TestNoLinksInGitsStorage(t *testing.T) {
	b := newBed(t)
	b.must(put("r/.git/refs/heads/main", ""), put("bare/HEAD", head), put("bare/refs/heads/main", ""))
	b.confine(func() {
		b.must(os.Symlink("/elsewhere", "link"), os.Mkdir("prepared", 0o755), os.Symlink("/elsewhere", "prepared/x"))
		for _, dir := range []string{"r/.git", "bare"} {
			for _, name := range []string{"COMMIT_EDITMSG", "logs", "refs/heads/other"} {
				at := dir + "/" + name
				b.fails(unix.EACCES, os.Symlink("/elsewhere", at), os.Symlink("config", at), os.Symlink("testing", at), os.Rename("link", at), os.Link("link", at))
			}
			b.fails(unix.EACCES, exchange(dir+"/refs/heads/main", "link"))
			b.fails(unix.EXDEV, os.Rename("prepared", dir+"/logs"), os.Rename("prepared", dir+"/refs/tags"), exchange(dir+"/refs/heads", "prepared"))

			// Git's own links, and a work tree that is kept in the git folder.
			b.must(os.Symlink("testing", dir+"/tAbc123"), os.Symlink("dangling", dir+"/__file_link1"), os.Symlink("refs/heads/main", dir+"/ORIG_HEAD"))
			b.must(os.Rename("prepared", dir+"/main"), os.Symlink("/elsewhere", dir+"/main/link"), os.Rename(dir+"/main", "prepared"), os.Remove("prepared/link"))
		}
		b.must(os.MkdirAll("late/logs/refs", 0o755), os.Symlink("/elsewhere", "late/logs/refs/stash"), os.Mkdir("late/objects", 0o755))
		b.fails(unix.EACCES, put("late/HEAD", head), os.Rename("late", ".git"))
		b.must(os.Mkdir("linked", 0o755), os.Symlink("/elsewhere", "linked/HEAD"))
		b.fails(unix.EACCES, os.Rename("linked", ".git"))
		b.reported("a link among git's own files")
		b.must(os.Remove("late/logs/refs/stash"), put("late/HEAD", head))
	})
}
