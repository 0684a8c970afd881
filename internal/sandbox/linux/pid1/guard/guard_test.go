//go:build linux

package guard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// routes returns the result of each way to give something the name path.
func routes(b *bed, path string) []error {
	b.must(put("file", ""), put("other", ""), os.RemoveAll("link"), os.Symlink(path, "link"))
	nameless, err := unix.Open(".", unix.O_TMPFILE|unix.O_WRONLY, 0o644)
	b.must(err)
	defer unix.Close(nameless)
	openat2 := func() error {
		fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_CREAT, Resolve: unix.RESOLVE_BENEATH})
		_ = unix.Close(fd)
		return err
	}
	var results []error
	for _, route := range []func() error{
		func() error { return os.WriteFile(path, nil, 0o644) },
		func() error { return os.WriteFile("link", nil, 0o644) },
		func() error { return os.WriteFile("/proc/self/cwd/"+path, nil, 0o644) },
		func() error { return os.WriteFile(b.temp+"/../project/"+path, nil, 0o644) },
		openat2,
		func() error { return os.Mkdir(path, 0o755) },
		func() error { return unix.Mkfifo(path, 0o644) },
		func() error { return os.Symlink("file", path) },
		func() error { return os.Link("file", path) },
		func() error { return os.Rename("other", path) },
		func() error {
			return unix.Linkat(unix.AT_FDCWD, ownFD(nameless), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
		},
	} {
		err := route()
		if results = append(results, err); err == nil {
			b.must(os.Remove(path))
		}
	}
	return results
}

func TestNamesThatDoNotExistYet(t *testing.T) {
	b := newBed(t)
	b.denyWrite("", "**/*.pem")
	b.denyWrite("a/secret", "")
	b.must(os.MkdirAll("a/b", 0o755))
	b.confine(func() {
		b.must(routes(b, "a/b/ordinary")...)
		for _, path := range []string{".envrc", ".vscode", "a/b/key.pem", "a/secret"} {
			b.fails(unix.EACCES, routes(b, path)...)
			b.absent(path)
			b.reported(b.project + "/" + path)
		}
	})
}

func TestFileThatTheHostMakesMeanwhile(t *testing.T) {
	b := newBed(t)
	b.confine(func() {
		made := make(chan error)
		go func() { made <- put(".envrc", "host") }()
		b.must(<-made, put("file", "x"))
		fd, err := unix.Open(".envrc", unix.O_RDONLY, 0)
		b.must(err)
		defer unix.Close(fd)
		_, emptied := unix.Open(".envrc", unix.O_RDONLY|unix.O_TRUNC, 0)
		b.fails(unix.EACCES, emptied, put(".envrc", "x"), put(ownFD(fd), "x"), put("/dev/fd/"+strconv.Itoa(fd), "x"),
			os.Truncate(".envrc", 0), os.Remove(".envrc"), os.Rename(".envrc", "away"), os.Rename("file", ".envrc"),
			exchange("file", ".envrc"), exchange(".envrc", "file"), os.Link(".envrc", "alias"),
			unix.Linkat(fd, "", unix.AT_FDCWD, "alias", unix.AT_EMPTY_PATH), os.Chmod(".envrc", 0), unix.Fchmod(fd, 0o755))
	})
	b.holds(".envrc", "host")
}

func TestMovedParents(t *testing.T) {
	b := newBed(t)
	b.denyWrite("kept/inner/file", "")
	b.denyWrite("future/file", "")
	b.denyWrite("", "**/secrets/*.key")
	b.must(put("kept/inner/file", "host"), put("a/secrets/x.key", "host"))
	b.confine(func() {
		b.must(put("stage/file", ""), put("stage/y.key", ""), put("plain/z", ""), os.Symlink("stage", "link"))
		b.fails(unix.EACCES, os.Rename("kept", "away"), os.Rename("kept/inner", "away"), exchange("plain", "kept"),
			os.Symlink("stage", "future"), os.Rename("link", "future"), os.Symlink("stage", "secrets"))
		b.fails(unix.EXDEV, os.Rename("stage", "future"), os.Rename("stage", "secrets"), os.Rename("a/secrets", "open"),
			os.Rename("a", b.temp+"/a"), exchange("stage", "a/secrets"))
		// Nothing that these hold changes its standing.
		b.must(os.Rename("plain", "future"), os.Rename("a", "b"), os.Mkdir("c", 0o755), os.Rename("c", "secrets"))
		b.fails(unix.EACCES, put("b/secrets/x.key", ""))
	})
	b.absent("future/file", "away", "open")
	b.holds("kept/inner/file", "host")
}

// What is known about one folder must not be taken for its neighbours or parents.
func TestPlainFolders(t *testing.T) {
	b := newBed(t)
	b.denyWrite("a/b/secret", "")
	b.denyWrite("keys", "**/*.pem")
	r := newRules(b.config)
	for _, c := range []struct {
		dir   string
		plain bool
	}{
		{"a/b/c/d", true}, {"a/b/c", true}, {"a/b", false}, {"a/b/secret/x", false}, {"a/b/SECRET/x", false},
		{"key", true}, {"keys/x/y", false}, {".vscode/x", false}, {"src/.vscode", true}, {".", false}, {"../other/x", false},
	} {
		if got := r.plain(filepath.Join(b.project, c.dir)); got != c.plain {
			t.Errorf("%s: plain is %v", c.dir, got)
		}
	}
}

func TestGlobGrant(t *testing.T) {
	b := newBed(t)
	b.config.Files.AllowWrite[0] = policy.PathRule{Base: b.project, Glob: "**/*.log"}
	b.must(os.Mkdir("d", 0o755))
	b.confine(func() {
		b.must(put("d/a.log", "x"), os.Rename("d/a.log", "b.log"))
		b.fails(unix.EACCES, put("d/a.txt", ""), os.Rename("b.log", "b.txt"), os.Remove("d"))
	})
	b.holds("b.log", "x")
}

func TestLetterCase(t *testing.T) {
	variants := []string{".ENVRC", ".VSCode/tasks.json", ".v\u017fcode", ".env\u200crc", "KEY.Pem"}
	for _, folds := range []bool{false, true} {
		b := newBed(t)
		b.denyWrite("", "*.pem")
		b.prepared.Do(b.prepare)
		b.rules.folds = func(string) bool { return folds }
		b.confine(func() {
			for _, path := range variants {
				if err := put(path, ""); (err != nil) != folds {
					t.Errorf("on a disk that folds case (%v), writing %q gave %v", folds, path, err)
				}
			}
		})
	}
}

func TestOrdinaryFailuresAreNotReported(t *testing.T) {
	b := newBed(t)
	b.must(put(".vscode/a", ""))
	outside := policy.Parent(b.project)
	b.confine(func() {
		b.fails(unix.EEXIST, os.Mkdir(".vscode", 0o755), os.Mkdir(outside, 0o755), os.Mkdir(b.project, 0o755))
		b.fails(unix.ENOENT, os.Remove(".envrc"), os.Remove(outside+"/none"), os.WriteFile("no/such", nil, 0o644),
			os.Rename("none", ".envrc"), os.Truncate(".envrc", 0))
		b.must(put("/dev/null", "x"), put(b.temp+"/a/b", "x"))
		if len(b.denials) > 0 {
			t.Errorf("reported %v", b.denials)
		}
		b.fails(unix.EACCES, put(outside+"/new", ""))
	})
	b.reported(outside + "/new: outside the writable folders")
}

// The path flips between one that the guard leaves to the kernel, one that it
// serves, and a protected one, while calls are stopped.
func TestPathChangedWhileStopped(t *testing.T) {
	b := newBed(t)
	b.must(os.Symlink(b.temp, "t"))
	word := func(s string) uint64 { return *(*uint64)(unsafe.Pointer(&append([]byte(s), make([]byte, 8)...)[0])) }
	path, stop := new(atomic.Uint64), new(atomic.Bool)
	path.Store(word("t/file"))
	defer stop.Store(true)
	go func() {
		for words := []uint64{word("t/file"), word(".envrc"), word("served"), word(".envrc")}; !stop.Load(); {
			for _, w := range words {
				path.Store(w)
			}
		}
	}()
	b.confine(func() {
		from := unix.AT_FDCWD
		for made, refused := 0, 0; made < 300 || refused < 300; {
			fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(from), uintptr(unsafe.Pointer(path)), unix.O_CREAT|unix.O_WRONLY, 0o644, 0, 0)
			if errno == 0 {
				made++
				_ = unix.Close(int(fd))
			} else {
				refused++
			}
		}
	})
	b.absent(".envrc")
}

func TestDeadGuardMeansRefusal(t *testing.T) {
	b := newBed(t)
	b.onThread(func(listener int) {
		// One call is stopped when the guard goes, and the others come after.
		go func() {
			for n := 0; n <= 0; {
				n, _ = unix.Poll([]unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}, -1)
			}
			_ = unix.Close(listener)
		}()
		b.fails(unix.ENOSYS, os.WriteFile(".envrc", nil, 0o644), os.WriteFile("file", nil, 0o644), os.Mkdir(".vscode", 0o755))
	})
	b.absent(".envrc", "file", ".vscode")
}

func TestDeeperThanPathMax(t *testing.T) {
	b := newBed(t)
	b.denyWrite("", "**/*.pem")
	b.confine(func() {
		for name := range slices.Values(slices.Repeat([]string{strings.Repeat("x", 200)}, 25)) {
			b.must(os.Mkdir(name, 0o755), os.Chdir(name))
		}
		b.must(put("file", ""))
		b.fails(unix.EACCES, put("key.pem", ""))
	})
}

func TestAlternatives(t *testing.T) {
	for glob, want := range map[string]string{
		"{*,*/*}/.idea":   "[*/.idea */*/.idea]",
		"*.{pem,key}":     "[*.{pem,key}]",
		"{a,b}/{c/d,e}":   "[{a,b}/c/d {a,b}/e]",
		"{x,{a/b,c}}/z":   "[x/z a/b/z c/z]",
		`\{a/b,c\}/{d,e}`: `[\{a/b,c\}/{d,e}]`,
	} {
		if got := fmt.Sprint(alternatives(glob)); got != want {
			t.Errorf("%s: got %s, want %s", glob, got, want)
		}
	}
}

func TestAttributesWithoutMounts(t *testing.T) {
	b := newBed(t)
	b.config.NoMounts = true
	outside := policy.Parent(b.project) + "/outside"
	b.must(put("file", ""), put(b.temp+"/file", ""), put(".envrc", ""), put(outside, ""), os.Symlink(outside, "link"))
	when := time.Unix(1e9, 5000)
	changes := func(path string) []error {
		fd, err := unix.Open(path, unix.O_RDONLY, 0)
		b.must(err)
		defer unix.Close(fd)
		micros := []unix.Timeval{unix.NsecToTimeval(when.UnixNano()), unix.NsecToTimeval(when.UnixNano())}
		results := []error{
			os.Chmod(path, 0o600), unix.Fchmod(fd, 0o640), os.Chown(path, -1, os.Getgid()), unix.Fchown(fd, -1, os.Getgid()),
			unix.Utime(path, &unix.Utimbuf{Modtime: 1}), os.Chtimes(path, when, when), unix.Futimes(fd, micros),
			unix.Setxattr(path, "user.a", []byte("x"), 0), unix.Fremovexattr(fd, "user.a"),
		}
		// Not every disk has extended attributes.
		return slices.DeleteFunc(results, func(err error) bool { return errors.Is(err, unix.EOPNOTSUPP) })
	}
	b.confine(func() {
		b.must(slices.Concat(changes("file"), changes(b.temp+"/file"))...)
		b.fails(unix.EACCES, changes(".envrc")...)
		b.fails(unix.EROFS, slices.Concat(changes(outside), changes("link"))...)
		b.must(os.Lchown("link", -1, os.Getgid()), unix.Lutimes("link", nil))

		fd, err := unix.Open(outside, unix.O_RDONLY, 0)
		b.must(err)
		defer unix.Close(fd)
		b.fails(unix.EOPNOTSUPP, unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, 0))
	})
	for path, changed := range map[string]bool{"file": true, ".envrc": false, outside: false} {
		if info, err := os.Stat(path); err != nil || info.ModTime().Equal(when) != changed || (info.Mode() == 0o640) != changed {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	b.reported(outside)
}
