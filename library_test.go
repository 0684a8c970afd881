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
	path := os.Getenv("PATH")
	os.Clearenv()
	err = errors.Join(err, os.Setenv("PATH", path), os.Setenv("HOME", work+"/home"), os.Setenv("TMPDIR", work+"/tmp"), os.Chdir(work+"/project"))
	if err != nil {
		panic(err)
	}
	m.Run()
}

// The module in testdata/embedder sees only the exported API, and is itself the
// program that the sandbox starts again as its first process.
func TestFromASeparateModule(t *testing.T) {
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
	build.Dir, build.Env = module, append(developer, "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := exec.CommandContext(t.Context(), module+"/embedder.test", "-test.v", "-test.timeout=5m").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
}
