//go:build linux

package pid1

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func dependencies(t *testing.T, pkg string) []string {
	t.Helper()
	testbed.Needs(t, "go")
	out, err := exec.Command("go", "list", "-deps", pkg).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", pkg, err)
	}
	return strings.Fields(string(out))
}

// Init takes over once its imports are initialised, and every command waits for that.
func TestInitImportsNothingSlow(t *testing.T) {
	allowed := []string{"github.com/deadbolt-sandbox/", "github.com/bmatcuk/doublestar/", "golang.org/x/"}
	for _, pkg := range dependencies(t, ".") {
		host, _, _ := strings.Cut(pkg, "/")
		foreign := strings.Contains(host, ".") && !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(pkg, prefix) })
		if foreign || slices.Contains([]string{"net/http", "crypto/tls", "regexp", "encoding/gob", "encoding/json", "text/template"}, pkg) {
			t.Errorf("init imports %s", pkg)
		}
	}
}

func TestEarlyStartPrecedesPackageOS(t *testing.T) {
	if deps := dependencies(t, "../spawn/early"); slices.Contains(deps, "os") || slices.Contains(deps, "time") || slices.Contains(deps, "unicode") {
		t.Errorf("package early imports %v", deps)
	}
}

// These query the terminal, or build large tables, when they are initialised.
func TestCommandImportsNothingSlow(t *testing.T) {
	for _, pkg := range dependencies(t, "../../../../cmd/deadbolt") {
		for _, slow := range []string{"testing", "github.com/charmbracelet/", "google.golang.org/", "github.com/aws/aws-sdk-go-v2/config", "golang.org/x/text/language"} {
			if strings.HasPrefix(pkg, slow) {
				t.Errorf("the command imports %s", pkg)
			}
		}
	}
}
