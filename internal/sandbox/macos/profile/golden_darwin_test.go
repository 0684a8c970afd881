package profile

import (
	"os/exec"
	"testing"
)

func TestSeatbeltLoadsTheGoldenProfiles(t *testing.T) {
	for _, path := range []string{"testdata/typical.sb", "testdata/loosened.sb"} {
		if out, err := exec.Command("/usr/bin/sandbox-exec", "-f", path, "/usr/bin/true").CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", path, err, out)
		}
	}
}
