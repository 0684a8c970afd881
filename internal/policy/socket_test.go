package policy

import (
	"strings"
	"testing"
)

func TestFoldersThatHoldAWayOutAreWarnedOf(t *testing.T) {
	for rule, service := range map[PathRule]string{
		{Base: "/run"}: "Docker", {Base: "/run", Glob: "*.sock"}: "Docker", {Base: "/run/user/501"}: "D-Bus", {Base: "/tmp"}: "X server",
		{Base: "/run/postgresql"}: "", {Base: "/run/user/501/gnupg"}: "", {Base: "/tmp", Glob: "ssh-*/agent.*"}: "", {Base: "@name"}: "",
	} {
		got := strings.Join(Network{UnixSockets: []PathRule{rule}}.WaysOut(), "")
		if !strings.Contains(got, service) || service == "" && got != "" {
			t.Errorf("%v: %q; want a warning about %q", rule, got, service)
		}
	}
}
