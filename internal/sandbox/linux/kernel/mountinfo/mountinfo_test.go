package mountinfo

import (
	"slices"
	"testing"
)

const wsl = `70 60 8:32 / / rw,relatime - ext4 /dev/sdc rw
71 70 8:32 / /mnt/wslg/distro ro,relatime shared:4 - ext4 /dev/sdc rw
72 70 8:32 /home/u/.aws/sso /srv/with\040space rw - ext4 /dev/sdc rw
73 70 0:70 / /mnt/c rw,noatime - 9p C:\134 rw,aname=drvfs;path=C:\;uid=1000
74 70 0:71 / /home/u/other rw - tmpfs  rw
`

func TestAliases(t *testing.T) {
	table, err := Parse(wsl)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string][]Alias{
		"/home/u/.aws":       {{Path: "/mnt/wslg/distro/home/u/.aws"}, {Path: "/srv/with space", Part: true}},
		"/srv/with space/a":  {{Path: "/home/u/.aws/sso/a"}, {Path: "/mnt/wslg/distro/home/u/.aws/sso/a"}},
		"/home/u/other/.ssh": nil,
	} {
		if got := table.Shared().Aliases(table.Of(path), path); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", path, got, want)
		}
	}
	if got := table.WindowsDrives(); !slices.Equal(got, []string{"/mnt/c"}) {
		t.Errorf("Windows drives: %v", got)
	}
	if _, err := Parse("70 60 8:32\n"); err == nil {
		t.Error("a short line was accepted")
	}
}
