package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// cgroupBed runs deadbolt in a cgroup, "own", whose parent has the controllers on.
type cgroupBed struct {
	*testbed.Bed
	parent, own string
}

func newCgroupBed(t *testing.T) cgroupBed {
	t.Helper()
	t.Parallel()
	top := os.Getenv("DEADBOLT_TEST_CGROUP")
	if top == "" {
		t.Skip("needs the delegated cgroup that scripts/test-in-qemu provides")
	}
	parent, err := os.MkdirTemp(top, "test")
	testbed.Must(t, err)
	testbed.Must(t, os.WriteFile(parent+"/cgroup.subtree_control", []byte("+memory +pids"), 0))
	testbed.Must(t, os.Mkdir(parent+"/own", 0o755))
	return cgroupBed{testbed.New(t), parent, parent + "/own"}
}

// sh runs a script from a shell that stays in the cgroup.
func (b cgroupBed) sh(script string) testbed.Result {
	return b.Run("sh", "-c", `echo $$ > "$0"/cgroup.procs || exit; `+script+`; exit`, b.own)
}

func (b cgroupBed) groups() []string {
	beside, _ := filepath.Glob(b.parent + "/deadbolt-*")
	below, _ := filepath.Glob(b.own + "/deadbolt-*")
	return append(beside, below...)
}

const (
	killed   = 128 + int(syscall.SIGKILL)
	unmapped = `'head -c 200M /dev/zero > /dev/shm/x'` // which polling does not see
	tooMuch  = "more than 64M of memory.*sandbox.resources.memory"
)

func TestCgroupHoldsTheLimits(t *testing.T) {
	b := newCgroupBed(t)
	b.sh("deadbolt status --memory 64M").OK().Out("held by a cgroup")
	b.sh("deadbolt run --memory 64M -c " + unmapped).Exits(killed).Err(tooMuch)
	b.sh("deadbolt run --memory 1G -c " + unmapped).OK().Lacks("memory")
	b.sh("deadbolt run --memory 64M -c 'kill -KILL $$'").Exits(killed).Lacks("memory")
	b.sh("deadbolt run --memory 64M no-such-program").Exits(127).Err("command not found")
	b.sh("deadbolt run --processes 4 -c 'for n in 1 2 3 4 5; do sleep 900 & done; wait'").Exits(killed).Err("more than 4 processes")

	b.Write("look", `cd /sys/fs/cgroup/$(cut -d: -f3 /proc/$$/cgroup); cat memory.max pids.max; ls /proc/$$/fd; echo max > memory.max || echo $$ > ../own/cgroup.procs`)
	b.sh("deadbolt run --memory 64M --processes 10 bash look").Fails().Out(`\A67108864\n1184\n0\n1\n2\n255\n\z`)
	if left := b.groups(); left != nil {
		t.Errorf("left: %q", left)
	}
}

func TestCgroupWithTheOtherEngines(t *testing.T) {
	b := newCgroupBed(t)
	testbed.Needs(t, "bwrap")
	engines := []string{"bubblewrap"}
	if testbed.Guard() {
		engines = append(engines, "landlock")
	}
	for _, engine := range engines {
		b.sh("deadbolt run --engine " + engine + " --memory 64M -c 'cat /proc/self/cgroup; probe fill 200 sleep 900'").
			Exits(killed).Out("/deadbolt-[0-9]+$").Err(tooMuch)
	}
}

func TestCgroupOfEachCommandInASession(t *testing.T) {
	b := newCgroupBed(t)
	const in = "deadbolt run --session dev --memory 64M -c "
	defer b.Deadbolt("stop")
	testbed.Must(t, syscall.Mkfifo(b.Path("go"), 0o600))
	b.sh(in + `'probe fill 40 sleep 900 & (cat go; probe fill 200 sleep 901) > /dev/null 2>&1 &'`).OK()
	b.sh(in + `'probe fill 40 sleep 902 &'`).OK()
	b.sh(in + `'probe fill 200 sleep 903'`).Exits(killed).Err(tooMuch)
	b.Deadbolt("ps").OK().Out("sleep 900").Out("sleep 902").Lacks("sleep 903")

	b.Write("go", "")
	b.Await("the first command's end", func() bool { return len(b.groups()) == 1 })
	b.sh(in + "true").OK().Err(tooMuch)
	b.Deadbolt("ps").OK().Out("sleep 902").Lacks("sleep 900")
}

func TestCgroupThatIsDelegatedWhole(t *testing.T) {
	b := newCgroupBed(t)
	if os.Geteuid() == 0 {
		t.Skip("root may write every cgroup")
	}
	testbed.Must(t, os.Chmod(b.parent, 0o555))
	b.sh("deadbolt status --memory 64M").OK().Out("held by a cgroup")
	run := "deadbolt run --memory 64M -c " + unmapped
	b.sh(run + "; " + run + "; cat /proc/$$/cgroup").OK().Err("(?s)" + tooMuch + ".*" + tooMuch).Out("/own/deadbolt.outside$")
}

func TestCgroupIsNoWayOutOfAnother(t *testing.T) {
	b := newCgroupBed(t)
	testbed.Must(t, os.WriteFile(b.own+"/memory.max", []byte("1G"), 0))
	b.sh("deadbolt status --memory 64M").OK().Out("checked by polling")
	b.sh("deadbolt run --memory 64M -c 'cat /proc/self/cgroup; probe fill 200 sleep 900'").Exits(killed).Out("/own$").Err(tooMuch)
}

func TestCgroupOfAKilledRunIsSwept(t *testing.T) {
	b := newCgroupBed(t)
	b.sh("mkfifo up; deadbolt run --memory 64M -c 'echo > up; exec sleep 900' & cat up; kill -KILL $!").OK()
	if len(b.groups()) != 1 {
		t.Fatalf("found %q", b.groups())
	}
	b.Await("the sweep", func() bool {
		b.sh("deadbolt run --memory 64M true").OK()
		return b.groups() == nil
	})
}
