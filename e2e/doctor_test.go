package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

type diagnosis struct {
	Version int
	OK      bool
	Engine  string
	Guard   bool
	Weaker  []string
	Problem struct{ Code, Cause, Fix string }
	Engines []struct {
		Name  string
		Works bool
	}
	Checks []struct{ Name, Result, Detail string }
}

func diagnosisOf(t *testing.T, r testbed.Result) diagnosis {
	t.Helper()
	var d diagnosis
	if err := json.Unmarshal([]byte(r.Stdout), &d); err != nil || d.Version != 1 {
		t.Fatalf("%v in\n%s", err, r)
	}
	return d
}

func (d diagnosis) mustPass(t *testing.T) {
	t.Helper()
	if !d.OK || len(d.Checks) < 11 {
		t.Errorf("diagnosis: %+v", d)
	}
	for _, c := range d.Checks {
		if c.Result != "pass" {
			t.Errorf("%+v", c)
		}
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	before := b.Tree(b.Home) + b.Tree(".")
	d := diagnosisOf(t, b.Deadbolt("doctor", "--json").OK())
	d.mustPass(t)
	if d.Engine != testbed.Engine() || d.Guard != testbed.Guard() || !d.Guard && len(d.Weaker) == 0 {
		t.Errorf("diagnosis: %+v", d)
	}
	left, err := os.ReadDir(b.Temp)
	if after := b.Tree(b.Home) + b.Tree("."); after != before || err != nil || len(left) > 0 {
		t.Errorf("the doctor left %v %v\n%s", left, err, after)
	}
}

func TestDoctorWithBrokenSettings(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write(".deadbolt/settings.json", `{"sandbox": {"filesystem": {"denyReads": []}}}`)
	b.Deadbolt("doctor").Exits(125).Out(`settings are mended: .*settings.json:1.*denyRead`).
		Out(`^  ` + testbed.Engine() + ` +works, and is used`).Out(`^  pass  credentials cannot be read$`)
}

func TestDoctorWithLongTempPath(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	temp := b.Work + "/" + strings.Repeat("x", 100)
	b.Write(temp+"/file", "")
	b.Setenv("TMPDIR", temp)
	diagnosisOf(t, b.Deadbolt("doctor", "--json").OK()).mustPass(t)
}
