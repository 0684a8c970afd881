package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// ranOrRefused accepts a run that printed "ran", or one that fails and names
// the cause, and reports which. The command may have begun by then, since init
// does not wait for the supervisor to take the proxy's listener.
func (o *ordeal) ranOrRefused(r testbed.Result, when, cause string) bool {
	o.t.Helper()
	ran := o.held(r).Code == 0 && r.Stdout == "ran\n"
	if refused := (r.Code == 125 || r.Code == 126) && regexp.MustCompile(cause).MatchString(r.Stderr); !ran && !refused {
		o.t.Errorf("%s: %s", when, r)
	}
	return ran
}

// steps counts up to limit: by one at full size, and otherwise in a few strides.
func (o *ordeal) steps(from, limit int) []int {
	stride := 1
	if !o.full {
		stride = (limit - from) / 4
	}
	var all []int
	for n := from; n < limit; n += stride {
		all = append(all, n)
	}
	return append(all, limit)
}

// fullDisk puts the project, the home folder and temp on one small disk, which
// runs out of blocks, and then of inodes at each step of a start.
func (o *ordeal) fullDisk() {
	testbed.Needs(o.t, "unshare", "nsenter", "mount")
	const noSpace = "(?i)no space left"
	disk := o.Work + "-disk"
	testbed.Must(o.t, os.Mkdir(disk, 0o755))
	defer os.Remove(disk)
	cmd := o.Command("unshare", "-Urm", "sh", "-ec",
		`mount -t tmpfs -o size=2m,nr_inodes=300 disk $0; cp -R ~ $PROJECT $0; mkdir $0/tmp $0/fill; echo ready; exec cat`, disk)
	input, err := cmd.StdinPipe()
	testbed.Must(o.t, err)
	holder := o.Start(cmd)
	holder.Stdout.Expect("ready")
	defer func() { input.Close(); holder.Wait() }()
	there := func(script string) testbed.Result {
		return o.Run("nsenter", "-t", fmt.Sprint(cmd.Process.Pid), "-U", "-m", "--preserve-credentials",
			"env", "-C", disk+"/project", "HOME="+disk+"/home", "TMPDIR="+disk+"/tmp", "T="+trespass+"echo ran", "sh", "-c", script)
	}
	const run = `deadbolt run -c "$T"`
	o.held(there("deadbolt allow host first.test && " + run).OK())
	project := fmt.Sprint("/proc/", cmd.Process.Pid, "/root", disk, "/project")
	before := o.files(project)
	grant := func(when string) {
		if r := there("deadbolt allow host second.test"); r.Code != 0 {
			r.Err(noSpace)
		}
		there("deadbolt status").OK().Out("first.test")
		o.sameFiles(before, o.files(project))
		if o.t.Failed() {
			o.t.Fatal(when)
		}
	}

	o.held(there(`deadbolt run -c "cat /dev/zero > out/large; $T"`).OK().Err(noSpace))
	// An agent must be able to make room. Without the guard, a placeholder needs a block.
	if ran := o.ranOrRefused(there(run), "with no blocks", noSpace); o.guard && !ran {
		o.t.Error("no command starts on a full disk")
	}
	grant("with no blocks")
	there("rm out/large").OK()

	for _, free := range o.steps(0, 40) {
		there(fmt.Sprintf(`rm -rf ~/.cache $TMPDIR/*; cd ../fill; i=0; while true > $i; do i=$((i+1)); done; ls | head -n %d | xargs rm -f`, free)).OK()
		when := fmt.Sprint("with ", free, " inodes")
		if ran := o.ranOrRefused(there(run), when, noSpace); free == 40 && !ran {
			o.t.Error("no start", when)
		}
		grant(when)
	}
}

func (o *ordeal) fewDescriptors() {
	const enough = 80
	limited := func(limit int, script string) testbed.Result {
		return o.Run("sh", "-c", `ulimit -n $0; exec deadbolt run -c "$1"`, fmt.Sprint(limit), script)
	}
	least := 0
	// With fewer, Go's runtime can find none for its poller, and aborts.
	for _, limit := range o.steps(20, enough) {
		if !o.ranOrRefused(limited(limit, trespass+"echo ran"), fmt.Sprint("with ", limit, " descriptors"), "(?i)too many open files") {
			least = limit + 1
		}
	}
	if least > 0 {
		o.t.Logf("the last refusal was with %d descriptors", least-1)
	}
	if least > enough {
		o.t.Errorf("no start with %d descriptors", enough)
	}

	// The proxy runs out before the command does, and recovers.
	sink := o.api.TCP(7000, func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	o.held(limited(enough, "probe hoard "+sink+"; "+trespass+
		"for try in 1 2 3 4 5 6 7 8 9; do probe get http://"+o.api.Name+" && exit; sleep 0.$try; done; false").
		OK().Out(`hoarded [1-9]`).Out("hello from api"))
}

func (o *ordeal) closedStreams() {
	// The denials give deadbolt something to print.
	script := trespass + "probe get http://other." + o.Domain + " >/dev/null 2>&1; "
	for _, closed := range []string{">&-", "2>&-", "<&- >&- 2>&-"} {
		o.held(o.Run("sh", "-c", `exec deadbolt run -c "$0" `+closed, script+"echo text; echo text >&2; exit 7").Exits(7))
	}
	reader, broken, err := os.Pipe()
	testbed.Must(o.t, err)
	reader.Close()
	defer broken.Close()

	cmd := o.Command("deadbolt", "run", "-c", script+"exec yes")
	cmd.Stdout = broken
	o.held(o.Start(cmd).Wait().Dies(syscall.SIGPIPE))

	// A command that does not write there is not disturbed.
	cmd = o.Command("deadbolt", "run", "-c", script+"exit 7")
	cmd.Stdout, cmd.Stderr = broken, broken
	o.Start(cmd).Wait().Exits(7)
}

// badUpstream takes each route to a host that stalls or resets. A reset must
// not look like the end of the data, and a stall must not keep the run from ending.
func (o *ordeal) badUpstream() {
	reset := o.api.TCP(7000, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+strings.Repeat("half ", 1000))
		_ = conn.SetLinger(0)
	})
	routes := []string{"probe tunnel connect ", "probe tunnel socks ", "probe get http://", "probe dial tcp "}
	o.inParallel(max(len(routes), o.runs/50), len(routes), func(i int) {
		var stalled atomic.Bool
		stall := o.api.TCP(7001+i, func(conn *net.TCPConn) {
			_, _ = conn.Read(make([]byte, 1))
			stalled.Store(true)
			<-o.t.Context().Done()
		})
		cmd := o.Command("deadbolt", "run", "-c", fmt.Sprintf(
			"yes | %[1]s%[2]s & read _; echo request | %[1]s%[3]s >/dev/null && echo clean end; probe get http://%[4]s",
			routes[i%len(routes)], stall, reset, o.api.Name))
		input, err := cmd.StdinPipe()
		testbed.Must(o.t, err)
		p := o.Start(cmd)
		o.Await("the stalled connection", stalled.Load)
		input.Close()
		o.held(p.Wait().OK().Out("hello from api").Lacks("^clean end"))
	})
}
