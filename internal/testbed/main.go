// Package testbed runs tests against the real deadbolt binary. Each test gets
// a Bed: a home folder, a project and test hosts of its own. On Linux the whole
// suite runs in its own namespaces, where nothing but those hosts is reachable.
package testbed

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// The variables that configure the suite.
const (
	limitsVar  = "DEADBOLT_TEST_LIMITS"  // features to pretend that the host lacks
	userVar    = "DEADBOLT_TEST_USER"    // "root" or "user": only that pass
	binVar     = "DEADBOLT_TEST_BIN"     // a folder of prebuilt programs
	noSkipVar  = "DEADBOLT_TEST_NO_SKIP" // a missing program is a failure
	timeoutVar = "DEADBOLT_TEST_TIMEOUT" // how long to wait, for slow machines
	keepVar    = "DEADBOLT_TEST_KEEP"    // leave the files for inspection
)

// The variables by which the suite's processes instruct each other.
const (
	stageVar    = "TESTBED_STAGE"
	dirVar      = "TESTBED_DIR"
	uidVar      = "TESTBED_UID"
	isolatedVar = "TESTBED_ISOLATED"
	slowVar     = "TESTBED_SLOW"
)

const (
	module = "github.com/deadbolt-sandbox/deadbolt"

	// unprivilegedID is the user and group of the second pass of a suite that
	// root started.
	unprivilegedID = 54321
)

// Main takes the place of m.Run in TestMain. It builds deadbolt and each
// program under ./programs, then runs this test binary again for each user.
func Main(m *testing.M) {
	flag.Parse()
	var err error
	switch stage := os.Getenv(stageVar); {
	case stage == "tests" || flag.Lookup("test.list").Value.String() != "":
		os.Exit(m.Run())
	case stage == "isolate":
		err = isolate()
	default:
		err = coordinate()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		os.Exit(1)
	}
}

func coordinate() error {
	// Catching these also keeps the tests from inheriting them as ignored, as under nohup.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGHUP, syscall.SIGTERM)
	defer stop()
	for fd := 3; fd < 1024; fd++ {
		syscall.CloseOnExec(fd) // whatever started the suite may have left some open
	}
	uids, err := users()
	if err != nil {
		return err
	}
	dir, err := suiteDir()
	if err != nil {
		return err
	}
	if os.Getenv(keepVar) == "" {
		defer removeAll(dir)
	} else {
		fmt.Println("testbed: files are kept in", dir)
	}
	if err := install(ctx, dir); err != nil {
		return err
	}
	var errs []error
	for i, uid := range uids {
		slow := i == len(uids)-1 && os.Getenv(limitsVar) == ""
		if err := pass(ctx, dir, uid, slow); err != nil {
			errs = append(errs, fmt.Errorf("tests as uid %d with limits %q: %w", uid, os.Getenv(limitsVar), err))
		}
	}
	return errors.Join(errs...)
}

func users() ([]int, error) {
	switch only, root := os.Getenv(userVar), os.Getuid() == 0; {
	case only == "" && root:
		return []int{0, unprivilegedID}, nil
	case only == "user" && root:
		return []int{unprivilegedID}, nil
	case only == "" || only == "user" || only == "root" && root:
		return []int{os.Getuid()}, nil
	default:
		return nil, fmt.Errorf("%s=%s: want user, or root when run by root", userVar, only)
	}
}

// suiteDir avoids /tmp, which privateTmp covers, and long names, which leave
// no room for the path of a Unix socket.
func suiteDir() (string, error) {
	dir, err := os.MkdirTemp("/var/tmp", "dbt")
	if err != nil {
		if dir, err = os.MkdirTemp("", "dbt"); err != nil {
			return "", err
		}
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// install puts all that the tests need where every user can read it.
func install(ctx context.Context, dir string) error {
	syscall.Umask(0o022)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	content, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "suite.test"), content, 0o755); err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(dir, "testdata"), os.DirFS("testdata")); err != nil {
		return fmt.Errorf("copy testdata from the working directory: %w", err)
	}
	// The tutorial is a test too. A suite that was built elsewhere has no manual.
	if err := os.CopyFS(filepath.Join(dir, "docs"), os.DirFS("../docs")); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("copy the manual: %w", err)
	}
	bin := filepath.Join(dir, "bin")
	if prebuilt := os.Getenv(binVar); prebuilt != "" {
		return os.CopyFS(bin, os.DirFS(prebuilt))
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", bin+"/",
		"-ldflags", "-w -X "+module+"/internal/sandbox/linux.limits="+os.Getenv(limitsVar)+
			" -X "+module+"/internal/sandbox/linux/kernel/seccomp.limits="+os.Getenv(limitsVar),
		module+"/cmd/...", "./programs/...")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs under test: %w\n%s", err, out)
	}
	return nil
}

// pass runs the tests as one user.
func pass(ctx context.Context, dir string, uid int, slow bool) error {
	own := filepath.Join(dir, fmt.Sprint(uid))
	for _, d := range []string{own, filepath.Join(own, "account")} {
		if err := os.Mkdir(d, 0o755); err != nil {
			return err
		}
		if err := os.Chown(d, uid, groupOf(uid)); err != nil {
			return err
		}
	}
	if testing.Verbose() {
		fmt.Printf("testbed: as uid %d with limits %q\n", uid, os.Getenv(limitsVar))
	}
	env := append(os.Environ(), dirVar+"="+own, fmt.Sprint(uidVar, "=", uid), fmt.Sprint(slowVar, "=", slow))
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool {
		// Without a test log, go test does not cache the result: it cannot know
		// that it depends on deadbolt's source. Profiles would be of the harness.
		name, _, _ := strings.Cut(arg, "=")
		return name == "-test.testlogfile" || name == "-test.gocoverdir" || name == "-test.coverprofile"
	})

	err := runIsolated(stageCommand(ctx, dir, "isolate", args, env))
	if !errors.Is(err, errNoIsolation) {
		return err
	}
	fmt.Println("testbed: test hosts are on loopback:", err)
	return asUser(stageCommand(ctx, dir, "tests", args, env), uid).Run()
}

var errNoIsolation = errors.New("no namespaces")

// stageCommand starts a new session, so that deadbolt never finds the
// developer's terminal.
func stageCommand(ctx context.Context, dir, stage string, args, env []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(dir, "suite.test"), args...)
	cmd.Dir = dir
	cmd.Env = append(slices.Clip(env), stageVar+"="+stage)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func asUser(cmd *exec.Cmd, uid int) *exec.Cmd {
	if uid != os.Getuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(groupOf(uid))}
	}
	return cmd
}

func groupOf(uid int) int {
	if uid == os.Getuid() {
		return os.Getgid()
	}
	return uid
}

// removeAll also removes what is read-only, as Go's module cache is.
func removeAll(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
