package gitindex

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestSkippingAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	for name, c := range map[string]struct {
		format        Format
		init, prepare string
	}{
		"version 2": {SHA1, "", "true"},
		"version 3": {SHA1, "", "touch later && git add -N later"},
		"version 4": {SHA1, "", "git update-index --index-version 4"},
		"offsets":   {SHA1, "", "git -c index.threads=2 -c index.recordOffsetTable -c index.recordEndOfIndexEntries read-tree HEAD"},
		"SHA-256":   {SHA256, "--object-format=sha256", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			sh := func(script string) string {
				cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
				cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
				out, err := cmd.CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v: %s", script, err, out)
				}
				return string(out)
			}
			// Names of each length meet each kind of padding.
			sh("git init -q " + c.init + "; n=; for i in 1 2 3 4 5 6 7 8 9; do n=$n$i; echo $i > x$n; echo $i > y$n; done; git add .;" +
				"git -c user.name=a -c user.email=a@b.test commit -qm first;" + c.prepare)
			const list = "git -c index.threads=2 ls-files -v -s"
			before := sh(list)
			data, _ := os.ReadFile(dir + "/.git/index")
			x, err := Parse(data, c.format)
			if err != nil {
				t.Fatal(err)
			}
			marked := x.Skipping(func(e Entry) bool { return e.Path[0] == 'x' })
			check := func(index []byte, skipped int) {
				t.Helper()
				if err := os.WriteFile(dir+"/.git/index", index, 0o600); err != nil {
					t.Fatal(err)
				}
				got := sh("git fsck --no-dangling; " + list)
				if strings.Count(got, "S ") != skipped || strings.ReplaceAll(got, "S ", "H ") != before {
					t.Errorf("with %d marks git lists\n%s\nand before\n%s", skipped, got, before)
				}
			}
			check(marked, 9)
			cleared := WithoutLentMarks(marked)
			if check(cleared, 0); name != "offsets" && name != "version 3" && !bytes.Equal(cleared, data) {
				t.Error("the index is not as it was")
			}
		})
	}
}
