//go:build linux

package linux

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

var errNoBwrap = errors.New("bwrap is not installed")

// findBwrap returns a bwrap that no sandboxed command could have put there.
// The system's comes before $PATH, since AppArmor knows it by its path.
func findBwrap(p *policy.Policy, searchPath string) (string, error) {
	matcher := p.Matcher()
	usable := func(path string) error {
		resolved, links := new(fspath.Resolver).Resolve(path)
		if slices.ContainsFunc(append(links, resolved), matcher.Granted) && !matcher.Granted("/") {
			return fmt.Errorf("%s is in a folder that sandboxed commands can write", path)
		}
		return unix.Access(resolved, unix.X_OK)
	}
	if chosen := p.Engine.BwrapPath; chosen.Value != "" {
		if err := usable(chosen.Value); err != nil {
			return "", fmt.Errorf("%s: bwrapPath: %w", chosen.Source, err)
		}
		return chosen.Value, nil
	}
	if matcher.Granted("/") {
		searchPath = "" // all of it is writable then
	}
	for _, dir := range append([]string{"/usr/bin", "/bin"}, filepath.SplitList(searchPath)...) {
		if path := filepath.Join(dir, "bwrap"); filepath.IsAbs(dir) && usable(path) == nil {
			return path, nil
		}
	}
	return "", errNoBwrap
}

// bwrapArgs collects options, using none newer than bwrap 0.6.1.
type bwrapArgs struct {
	words []string
	files []*os.File
	err   error
}

func (a *bwrapArgs) add(words ...string) { a.words = append(a.words, words...) }

// pass returns the number under which bwrap inherits the file.
func (a *bwrapArgs) pass(f *os.File, err error) string {
	a.files, a.err = append(a.files, f), errors.Join(a.err, err)
	return strconv.Itoa(spawn.ControlFD + len(a.files))
}

func memoryFile(name string, content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), name)
	_, err = f.WriteAt(content, 0)
	return f, err
}

// bubblewrap returns the arguments and files with which bwrap builds the tree
// and starts this program as init. The caller closes the files, after an error too.
func bubblewrap(t plan.Tree) ([]string, []*os.File, error) {
	var a bwrapArgs
	a.add("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-net", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL")
	a.add(bindOption(t.Writable), "/", "/")
	for _, dir := range t.Pins {
		a.add("--bind", dir, dir)
	}
	a.add("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm")
	for _, device := range t.Devices {
		if !slices.Contains(plan.BasicDevices[:], device) {
			a.add("--dev-bind", device, device)
		}
	}
	if t.Console != "" {
		a.add("--dev-bind", t.Console, "/dev/console")
	}
	sealed := []string{"/dev"}
	if t.ReadOnlyProc {
		sealed = append(sealed, "/proc")
	}
	for _, m := range t.Mounts {
		if a.mount(m); m.Kind == plan.Hidden && m.Type == plan.Folder {
			sealed = append(sealed, m.Path)
		}
	}
	for _, dir := range sealed {
		a.add("--remount-ro", dir)
	}
	const mostWords = 9000 - 5 // bwrap's limit, less its command line
	if len(a.words) > mostWords {
		return nil, a.files, fmt.Errorf("the rules need %d mounts, more than bubblewrap takes: "+
			"name folders in place of their files, or use the namespaces engine", len(t.Mounts))
	}
	// By descriptor, the program can be run even from a hidden folder, and the
	// rules stay out of the process list.
	program := a.pass(os.OpenFile(spawn.Self, unix.O_PATH, 0))
	options := a.pass(memoryFile("bwrap's options", []byte(strings.Join(a.words, "\x00")+"\x00")))
	return []string{"bwrap", "--args", options, "/proc/self/fd/" + program, spawn.InitFlag}, a.files, a.err
}

func bindOption(writable bool) string {
	if writable {
		return "--bind"
	}
	return "--ro-bind"
}

func (a *bwrapArgs) mount(m plan.Mount) {
	switch {
	case m.Type == plan.Link:
		a.err = errors.Join(a.err, fmt.Errorf("%s is a protected link, which bubblewrap can protect only with the guard: "+
			"replace the link by what it points to, or use the namespaces engine", m.Path))
	case m.Kind == plan.ReadOnly || m.Kind == plan.Writable:
		a.add(bindOption(m.Kind == plan.Writable), m.Source, m.Path)
	case m.Kind == plan.Replaced:
		a.add("--perms", "0600", "--ro-bind-data", a.pass(memoryFile("content", m.Content)), m.Path)
	case m.Type == plan.File && m.Device:
		a.add("--ro-bind", os.DevNull, m.Path) // without access to devices
	case m.Type == plan.File:
		a.add("--perms", "0000", "--ro-bind-data", a.pass(os.Open(os.DevNull)), m.Path)
	case len(m.Stubs) == 0 && !m.Searchable:
		a.add("--perms", "0000", "--tmpfs", m.Path)
	default:
		a.add("--perms", "0100", "--tmpfs", m.Path)
		for _, stub := range m.Stubs {
			a.stub(stub, filepath.Join(m.Path, stub.Path))
		}
	}
}

func (a *bwrapArgs) stub(stub plan.Stub, path string) {
	switch {
	case stub.Type == plan.Link:
		a.add("--symlink", stub.Target, path)
	case stub.Search:
		a.add("--perms", "0100", "--dir", path)
	case !stub.Point:
		// A file would take a descriptor each, and a locked folder refuses as well.
		a.add("--perms", "0000", "--dir", path)
	}
}
