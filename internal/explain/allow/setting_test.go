package allow

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEverySettingThatAHintNamesHasACommand(t *testing.T) {
	named := regexp.MustCompile(`report\.Set\("([^"]+)"|deadbolt allow setting ([a-z][\w.]+)`)
	source, found := os.DirFS("../.."), 0
	err := fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(source, path)
		for _, match := range named.FindAllStringSubmatch(string(text), -1) {
			if found++; !slices.Contains(Settings(), match[1]+match[2]) {
				t.Errorf("%s: deadbolt allow setting does not take %s", path, match[1]+match[2])
			}
		}
		return err
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d hints: %v", found, err)
	}
}
