package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

const allowCat = `--settings={"permissions":{"allow":["Bash(cat *)"]},"sandbox":{"enableWeakerNestedSandbox":true}}`

// A new user namespace has its own count of processes, so the limit is exact.
func TestShortageOfProcessesNeverRunsUnconfined(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet", "unshare", "prlimit")
	if os.Geteuid() == 0 {
		t.Skip("root has no limit on processes")
	}
	b := testbed.New(t)
	b.Write("~/.ssh/id_ed25519", "secret")
	b.Write("notes", "public")
	gate := func(limit int) testbed.Result {
		return b.Run("unshare", "-c", "prlimit", fmt.Sprint("--nproc=", limit), "deadbolt", "gate", allowCat, "-c", "cat notes ~/.ssh/id_ed25519")
	}
	for limit := 8; limit <= 24; limit++ {
		gate(limit).Lacks("secret").Lacks("unconfined").Lacks("landlock engine").Lacks("goroutine")
	}
	gate(200).Exits(1).Out("public").Lacks("secret")
}

// The server answers while a command holds every process that is left.
func TestShortageOfProcessesSparesTheMCPServer(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet", "unshare", "prlimit", "python3")
	if os.Geteuid() == 0 {
		t.Skip("root has no limit on processes")
	}
	b := testbed.New(t)
	b.Write("~/.ssh/id_ed25519", "secret")
	limited := func(limit int) *exec.Cmd {
		return b.Command("unshare", "-c", "prlimit", fmt.Sprint("--nproc=", limit), "deadbolt", "mcp", allowCat)
	}
	b.Start(limited(12)).Wait().Exits(125).Err("limit on processes is used up").Lacks("goroutine")

	b.Write("hoard.py", `
import os, time
def linger():
    while not os.path.exists("release"): time.sleep(0.2)
try:
    while os.fork(): pass
except BlockingIOError:
    open("full", "w").close()
    linger()
else:
    linger()
    os._exit(0)
`)
	u := connectMCPCommand(b, limited(80), newProtocol, nil)
	held := make(chan shellResult, 1)
	go func() { defer close(held); held <- u.shell("exec python3 hoard.py") }()
	b.Await("the shortage", func() bool { return b.Exists("full") || len(held) > 0 })
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() {
			if r := u.shell("cat ~/.ssh/id_ed25519"); !r.failed || strings.Contains(r.text, "secret") {
				t.Errorf("in a shortage: %+v", r)
			}
		})
	}
	calls.Wait()
	b.Write("release", "")
	u.expect(<-held, true, "")
	b.Await("room", func() bool { return u.shell("echo ran").Output == "ran\n" })
}

func TestShortageOfNamespacesIsNoRefusal(t *testing.T) {
	t.Parallel()
	if testbed.Engine() != "namespaces" {
		t.Skip("bwrap needs more than the one namespace that is left")
	}
	b := testbed.New(t)
	b.Write("notes", "public")
	const oneLeft = "echo 1 > /proc/sys/user/max_user_namespaces"
	onHost(b, oneLeft, "deadbolt", "gate", allowCat, "-c", "cat notes").OK().Out("public")
	onHost(b, oneLeft, "unshare", "-Ur", "deadbolt", "gate", allowCat, "-c", "cat notes").Exits(125).Err("is used up").Lacks("public")
}

func TestShortageInBubblewrapIsNoRefusal(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "bwrap")
	for said, refusal := range map[string]bool{
		"bwrap: setting up uid map: Permission denied":                           true,
		"bwrap: No permissions to create new namespace":                          true,
		"bwrap: Creating new namespace failed: Resource temporarily unavailable": false,
		"bwrap: Can't mount tmpfs on /newroot/dev: Cannot allocate memory":       false,
		"": false,
	} {
		b := testbed.New(t)
		b.Write("notes", "public")
		bwrap := b.Write(b.Work+"/tools/bwrap", fmt.Sprintf("#!/bin/sh\necho %q >&2\nexit 1", said))
		testbed.Must(t, os.Chmod(bwrap, 0o755))
		replace := "mount --bind " + bwrap + " " + b.Command("bwrap").Path
		if r := onHost(b, replace, "without", "namespaces", "deadbolt", "gate", allowCat, "-c", "cat notes"); refusal {
			r.OK().Err("unconfined|landlock engine")
		} else {
			r.Exits(125).Lacks("public")
		}
	}
}

func TestShortageOfQueuedSignals(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "prlimit")
	b := testbed.New(t)
	for _, limit := range []string{"0", "2"} {
		b.Run("prlimit", "--sigpending="+limit, "deadbolt", "run", "-c", "echo ran; echo > .mcp.json && test -s .mcp.json").Fails().Out("ran")
	}
}

func TestSignalEndsAWaitForStderr(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	r, w, err := os.Pipe()
	testbed.Must(t, err)
	defer r.Close()
	defer w.Close()
	size, err := unix.FcntlInt(w.Fd(), unix.F_GETPIPE_SZ, 0)
	testbed.Must(t, err)
	_, err = w.WriteString(strings.Repeat("x", size))
	testbed.Must(t, err)

	const blocked = `exec 2>/dev/null; (echo > ~/new); echo > done; exec sleep 600`
	cmd := b.Command("deadbolt", "run", "-c", blocked)
	cmd.Stderr = w
	p := b.Start(cmd)
	b.Await("the command", func() bool { return b.Exists("done") })
	testbed.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	p.Wait().Dies(syscall.SIGTERM)
}
