//go:build linux || darwin

package deadbolt_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// The repository and the environment, as they were before TestMain.
var (
	repository string
	developer  []string
)

// TestMain gives the examples a home folder and a project of their own.
func TestMain(m *testing.M) {
	work, err := os.MkdirTemp("", "deadbolt")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(work)
	developer = os.Environ()
	repository, err = os.Getwd()
	for _, dir := range []string{"home", "project", "tmp"} {
		err = errors.Join(err, os.Mkdir(filepath.Join(work, dir), 0o700))
	}
	path, noSkip := os.Getenv("PATH"), os.Getenv("DEADBOLT_TEST_NO_SKIP")
	os.Clearenv()
	err = errors.Join(err, os.Setenv("PATH", path), os.Setenv("DEADBOLT_TEST_NO_SKIP", noSkip),
		os.Setenv("HOME", work+"/home"), os.Setenv("TMPDIR", work+"/tmp"), os.Chdir(work+"/project"))
	if err != nil {
		panic(err)
	}
	m.Run()
}

// The module in testdata/embedder sees only the exported API, and is itself the
// program that the sandbox starts again as its first process.
func TestFromASeparateModule(t *testing.T) {
	t.Run("static", func(t *testing.T) { testEmbedder(t, "CGO_ENABLED=0") })
	// Go links a program with the C library by default, wherever there is a compiler.
	t.Run("libc", func(t *testing.T) {
		testbed.Needs(t, "gcc")
		testEmbedder(t, "CGO_ENABLED=1")
	})
}

func testEmbedder(t *testing.T, linking string) {
	module := t.TempDir()
	if err := os.CopyFS(module, os.DirFS(filepath.Join(repository, "testdata/embedder"))); err != nil {
		t.Fatal(err)
	}
	const library = "github.com/deadbolt-sandbox/deadbolt"
	// With the library's own requirements, nothing new has to be fetched.
	requirements, err := os.ReadFile(filepath.Join(repository, "go.mod"))
	sums, sumsErr := os.ReadFile(filepath.Join(repository, "go.sum"))
	goMod := strings.Replace(string(requirements), library, "example.test/embedder", 1) +
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", library, repository)
	if err := errors.Join(err, sumsErr, os.WriteFile(module+"/go.mod", []byte(goMod), 0o644), os.WriteFile(module+"/go.sum", sums, 0o644)); err != nil {
		t.Fatal(err)
	}
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-mod=mod", "-vet=off", "-ldflags=-w", "-o", "embedder.test")
	build.Dir, build.Env = module, append(developer, "GOWORK=off", linking)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := exec.CommandContext(t.Context(), module+"/embedder.test", "-test.v", "-test.timeout=5m").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
}
