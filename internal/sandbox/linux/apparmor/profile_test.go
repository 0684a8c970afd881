package apparmor

import (
	"os"
	"strings"
	"testing"
)

func TestPackagedProfileIsCurrent(t *testing.T) {
	shipped, err := os.ReadFile("../../../../packaging/apparmor")
	if want := Profile("/usr/bin/deadbolt"); err != nil || string(shipped) != want {
		t.Errorf("packaging/apparmor (%v) should hold:\n%s", err, want)
	}
}

func TestPathMatchesOnlyItself(t *testing.T) {
	got := Profile("/a b/*{x,y}\"\n@{HOME}/é")
	if want := ` "/a b/\x2a\x7bx\x2cy\x7d\x22\x0a\x40\x7bHOME\x7d/\xc3\xa9" flags=`; !strings.Contains(got, want) {
		t.Errorf("no %s in:\n%s", want, got)
	}
}

func TestLocationsDoNotReplaceEachOther(t *testing.T) {
	if a, b := Name("/opt/a/deadbolt"), Name("/opt/b/deadbolt"); a == b || a == Name(packaged) {
		t.Errorf("the names are %q and %q", a, b)
	}
}
