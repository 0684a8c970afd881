package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// limit returns the value of one entry of DEADBOLT_TEST_LIMITS.
func limit(name string) string {
	for entry := range strings.SplitSeq(os.Getenv(limitsVar), ",") {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Engine names the engine that the binary under test picks by itself.
func Engine() string {
	switch {
	case runtime.GOOS == "darwin":
		return "seatbelt"
	case limit("namespaces") == "off":
		return "bubblewrap"
	}
	return "namespaces"
}

// Landlock returns the Landlock ABI that the binary under test finds.
func Landlock() int {
	abi := kernelLandlock()
	if limited, err := strconv.Atoi(limit("landlock")); err == nil {
		return min(abi, limited)
	}
	return abi
}

// Guard reports whether the binary under test uses the guard.
func Guard() bool {
	return limit("guard") != "off" && limit("listener") != "off" && limit("killable") != "off" && Landlock() >= 3
}

// Layers reports whether the binary under test lays overlays on the tools' folders.
func Layers() bool { return Engine() == "namespaces" && limit("layers") != "off" && tempTakesOverlay() }

// tempTakesOverlay is false in most containers, whose /tmp is on an overlay itself.
func tempTakesOverlay() bool {
	table, _ := os.ReadFile("/proc/self/mounts") // without it no engine works
	point, kind := "", ""
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); len(f[1]) >= len(point) && strings.HasPrefix(os.TempDir()+"/", strings.TrimSuffix(f[1], "/")+"/") {
			point, kind = f[1], f[2]
		}
	}
	return kind != "overlay" && kind != "9p"
}

// Isolated reports whether the suite has its own network, with names, a
// resolver and addresses. Otherwise a Host is a port on loopback.
func Isolated() bool { return os.Getenv(isolatedVar) != "" }

// condition answers the [conditions] of scripts that testscript does not know.
func condition(name string) (bool, error) {
	switch kind, value, _ := strings.Cut(name, ":"); kind {
	case "layers":
		return Layers(), nil
	case "guard":
		return Guard(), nil
	case "root":
		return os.Getuid() == 0, nil
	case "testnet":
		return Isolated(), nil
	case "engine":
		return Engine() == value, nil
	case "landlock":
		abi, err := strconv.Atoi(value)
		return Landlock() >= abi, err
	}
	return false, fmt.Errorf("unknown condition %q", name)
}

// Needs skips the test unless each program is on PATH. The name "testnet"
// stands for the suite's own network, and a name that starts with DEADBOLT_TEST_
// for that variable. With DEADBOLT_TEST_NO_SKIP set, the test fails instead.
// Needs also works in packages that do not call Main.
func Needs(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		switch {
		case available(name):
		case os.Getenv(noSkipVar) == "" || name == "testnet" && runtime.GOOS != "linux":
			t.Skipf("needs %s", name)
		default:
			t.Fatalf("needs %s, and %s is set", name, noSkipVar)
		}
	}
}

func available(name string) bool {
	switch {
	case name == "testnet":
		return Isolated()
	case strings.HasPrefix(name, "DEADBOLT_TEST_"):
		return os.Getenv(name) != ""
	}
	return lookPath(name, searchPath()) != ""
}

func lookPath(name, path string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = filepath.SplitList(path)
		for i, dir := range candidates {
			candidates[i] = dir + "/" + name
		}
	}
	for _, candidate := range candidates {
		if found, err := exec.LookPath(candidate); err == nil {
			return found
		}
	}
	return ""
}

// searchPath is PATH as tests see it: the programs under test, then the
// folders of the suite's own PATH that this user can enter. Those in the
// developer's home go last, as they tend to hold shims that depend on $HOME.
func searchPath() string {
	var first, last []string
	if dir := os.Getenv(dirVar); dir != "" {
		first = append(first, filepath.Join(dir, "../bin"))
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH") + ":/usr/sbin:/sbin") {
		switch _, err := os.Stat(dir + "/."); {
		case err != nil || !filepath.IsAbs(dir):
		case strings.HasPrefix(dir, os.Getenv("HOME")+"/."):
			last = append(last, dir)
		default:
			first = append(first, dir)
		}
	}
	return strings.Join(append(first, last...), ":")
}

// Slow marks a test that runs in one configuration only: without limits, as
// the last of the users, and not with -short.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv(slowVar) == "false" || testing.Short() {
		t.Skip("slow: runs without limits, as the unprivileged user")
	}
}

// FullSize reports whether tests that CI runs small are to have their real size.
func FullSize() bool { return os.Getenv("DEADBOLT_TEST_RUNS") != "" }

// LinuxOnly skips the test on other systems.
func LinuxOnly(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("Linux only")
	}
}
