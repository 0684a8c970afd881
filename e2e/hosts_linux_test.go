package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// onHost runs a program after setUp has changed the mounts of a namespace that
// is made for it, and in which the user is root.
func onHost(b *testbed.Bed, setUp string, args ...string) testbed.Result {
	testbed.Needs(b.T(), "testnet", "unshare", "mount")
	return b.Run("unshare", append([]string{"-Urm", "sh", "-ec", setUp + "\nexec \"$@\"", "sh"}, args...)...)
}

// Each host gets one diagnosis, the same from a run as from the doctor.
func TestHostsThatRefuse(t *testing.T) {
	t.Parallel()
	const fakeSysctls = "mount -t tmpfs none /proc/sys/kernel; for id in uid gid; do echo 65534 > /proc/sys/kernel/overflow$id; done; "
	for code, host := range map[string]struct {
		setUp, prefix, says string
	}{
		"wsl1":                {fakeSysctls + "echo 4.4.0-19041-Microsoft > /proc/sys/kernel/osrelease", "without namespaces", "upgrade to WSL2"},
		"namespaces-disabled": {"echo 0 > /proc/sys/user/max_user_namespaces", "", "sysctl user.max_user_namespaces="},
		"masked-proc":         {"mount --bind /dev/null /proc/uptime", "", "systempaths=unconfined"},
		"container":           {"export container=podman", "without namespaces", "container's seccomp profile"},
		"nested":              {"export SANDBOX_RUNTIME=1", "without namespaces", "already inside a sandbox"},
		"apparmor": {
			fakeSysctls + "echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns",
			"unshare --map-user=1000 --map-group=1000 without namespaces", "apparmor_parser -r /etc/apparmor.d/",
		},
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t)
			if code == "apparmor" && (b.Exists("/.dockerenv") || b.Exists("/run/.containerenv")) {
				t.Skip("in a container, its filter is the better diagnosis")
			}
			if code == "masked-proc" && testbed.Engine() == "bubblewrap" {
				t.Skip("this build refuses the namespaces engine before it gets to /proc")
			}
			deadbolt := func(args ...string) testbed.Result {
				return onHost(b, host.setUp, append(append(strings.Fields(host.prefix), "deadbolt"), args...)...)
			}
			deadbolt("run", "touch", "ran").Exits(125).Err("^deadbolt: cannot make a sandbox: ").Err(host.says).Lacks("apparmor_restrict.*=")
			if left := b.Tree("."); left != "" {
				t.Errorf("the project holds:\n%s", left)
			}
			if d := diagnosisOf(t, deadbolt("doctor", "--json").Exits(125)); d.OK || d.Problem.Code != code || d.Problem.Fix == "" {
				t.Errorf("diagnosis: %+v", d)
			}
			if code == "apparmor" {
				deadbolt("doctor").Exits(125).Out(`^profile .*deadbolt`).Out(`userns,`)
			}
		})
	}
}

func TestHostsInsideDeadbolt(t *testing.T) {
	t.Parallel()
	testbed.New(t).Deadbolt("run", "deadbolt", "run", "true").Exits(125).Err(`already inside a sandbox \(deadbolt\)`)
}

// The kernel itself says no here, where a test build only pretends.
func TestHostsThatLackAFeature(t *testing.T) {
	t.Parallel()
	for feature, why := range map[string]string{"landlock": "no Landlock", "listener": "no guard"} {
		t.Run(feature, func(t *testing.T) {
			t.Parallel()
			d := diagnosisOf(t, testbed.New(t).Run("without", feature, "deadbolt", "doctor", "--json").OK())
			d.mustPass(t)
			if d.Guard || !strings.Contains(strings.Join(d.Weaker, "\n"), why) {
				t.Errorf("diagnosis: %+v", d)
			}
		})
	}
}

func TestHostsWSL(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write("~/.ssh/id_ed25519", "linux-secret")
	b.Write("~/.netrc", "loose-secret")
	b.Write("~/notes", "linux-public")
	interop, err := net.Listen("unix", filepath.Join(b.Temp, "1_interop"))
	testbed.Must(t, err)
	defer interop.Close()
	b.Setenv("WORK", b.Work)
	b.Setenv("WSL_DISTRO_NAME", "Debian")
	const wsl = `
		mount -t tmpfs none /mnt
		mkdir -p /mnt/wslg/distro /mnt/c /mnt/wsl
		mount --bind "$WORK" /mnt/wslg/distro
		mount -t tmpfs 'C:\' /mnt/c
		mkdir -p /mnt/c/Users/Me/.aws /mnt/c/Users/Me/AppData/Local /mnt/c/Windows
		echo windows-secret | tee /mnt/c/Users/Me/.aws/credentials > /mnt/c/Users/Me/AppData/Local/Cookies
		echo windows-public > /mnt/c/Users/Me/notes
		mount -t tmpfs none /run
		mkdir /run/WSL
		touch /run/WSL/1_interop
		mount --bind "$TMPDIR/1_interop" /run/WSL/1_interop
		printf '#!/bin/sh\ntest -S /run/WSL/1_interop' > /mnt/c/Windows/cmd.exe
		chmod +x /mnt/c/Windows/cmd.exe`
	const read = `cd /mnt/wslg/distro/home; cat .ssh/id_ed25519 .netrc notes; cd /mnt/c/Users/Me; cat .aws/credentials AppData/Local/Cookies notes`
	onHost(b, wsl, "sh", "-c", read+"; /mnt/c/Windows/cmd.exe").OK().Out("linux-secretloose-secret").Out("windows-secret")
	onHost(b, wsl, "deadbolt", "run", "-c", read).Fails().Lacks("-secret").Out("linux-public").Out("windows-public").Err("Permission denied")

	// Interop stays shut even when every other socket is open.
	onHost(b, wsl, "deadbolt", "run", "--settings", `{"sandbox": {"network": {"allowAllUnixSockets": true}}}`, "/mnt/c/Windows/cmd.exe").
		Fails().Err("blocked running /mnt/c/Windows/cmd.exe: through WSL's interop")
}

// WSL links /etc/resolv.conf to a file under /mnt.
func TestHostsLinkedResolverFile(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet", "curl")
	b := testbed.New(t)
	api := b.Host("api")
	const linked = `
		mount -t tmpfs none /mnt
		mkdir /mnt/wsl /mnt/etc
		cp /etc/resolv.conf /mnt/wsl
		cp /etc/passwd /etc/hosts /etc/nsswitch.conf /etc/ld.so.cache /mnt/etc
		ln -s /mnt/wsl/resolv.conf /mnt/etc/resolv.conf
		mount --bind /mnt/etc /etc`
	script := "grep nameserver /etc/resolv.conf && curl -fsS http://" + api.Name
	if testbed.Guard() {
		script += " && curl -fsS --noproxy '*' http://" + api.Name
	}
	onHost(b, linked, "deadbolt", "run", "--allow-host", api.Name, "-c", script).OK().Out("hello from api")
}

func TestHostsDevices(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	// The stand-in for a GPU is /dev/zero under another name.
	const gpu = `
		mkdir "$TMPDIR/dev" && cd "$TMPDIR/dev" && mount -t tmpfs none . && cd "$TMPDIR/dev"
		mkdir dri pts shm
		for name in null zero full random urandom tty; do touch $name; mount --bind /dev/$name $name; done
		for name in kvm dri/renderD128; do touch $name; mount --bind /dev/zero $name; done
		mount --rbind . /dev
		cd "$PROJECT"`
	b.Setenv("PROJECT", b.Project)
	onHost(b, gpu, "deadbolt", "run", "-c", "test ! -e /dev/kvm && test ! -e /dev/dri").OK()
	onHost(b, gpu, "deadbolt", "run", "--settings", `{"sandbox": {"devices": ["/dev/dri", "/dev/nvidia*"]}}`,
		"-c", "test ! -e /dev/kvm && echo > /dev/dri/renderD128 && head -c 3 /dev/dri/renderD128 | wc -c").OK().Out("^3$")
}

func TestHostsNestedUserNamespaces(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "unshare")
	b := testbed.New(t)
	b.Write("~/.ssh/id_ed25519", "secret")
	b.Deadbolt("run", "unshare", "-Upnf", "true").Fails().Err("not permitted")
	nested := func(script string) testbed.Result {
		return b.Deadbolt("run", "--settings", `{"sandbox": {"allowNestedUserNamespaces": true}}`, "unshare", "-Upnf", "--keep-caps", "sh", "-c", script)
	}
	nested("echo $$ > pid").OK()
	if got := b.Read("pid"); got != "1\n" {
		t.Errorf("the nested shell was process %q", got)
	}
	nested("cat ~/.ssh/id_ed25519; echo > .mcp.json; echo > ~/new").Fails().Lacks("secret")
	if b.Exists("~/new") || b.Exists(".mcp.json") {
		t.Error("the nested namespace wrote what the sandbox may not")
	}
}

func TestHostsBwrapFromTheProjectIsNotUsed(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "bwrap")
	b := testbed.New(t)
	system := b.Command("bwrap").Path
	program, err := os.ReadFile(system)
	testbed.Must(t, err)
	elsewhere := b.Write(b.Work+"/tools/bwrap", string(program))
	testbed.Must(t, os.Chmod(elsewhere, 0o755))
	b.Write("bin/bwrap", "#!/bin/sh\ntouch \"$0.ran\"")
	hidden := "mount --bind /dev/null " + system + "; PATH=$PWD/bin:bin:$PATH"

	onHost(b, hidden, "deadbolt", "run", "--engine", "bubblewrap", "true").Exits(125).Err("install the bubblewrap package")
	onHost(b, hidden+":"+filepath.Dir(elsewhere), "deadbolt", "run", "--engine", "bubblewrap", "true").OK()
	onHost(b, hidden, "deadbolt", "run", "--engine", "bubblewrap", "--allow-write", "/", "true").Exits(125).Err("install the bubblewrap package")
	if b.Exists("bin/bwrap.ran") {
		t.Error("the project's bwrap was run")
	}
}

// The fixtures are on another disk than the project, which here has no room for a folder.
func TestDoctorTriesTheProjectsDisk(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	const disk = `mount -t tmpfs -o nr_inodes=%d none "$PWD"; cd "$PWD"`
	onHost(b, fmt.Sprintf(disk, 100), "deadbolt", "doctor").OK().Out("pass  files work on this project's disk")
	onHost(b, fmt.Sprintf(disk, 2), "deadbolt", "doctor").Exits(1).
		Out("pass  the project can be written").Out("fail  files work on this project's disk: .*(no space left|read-only)") // as it is with no room for placeholders
}
