//go:build linux

package linux

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/apparmor"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/mountinfo"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// facts is what can explain why a host makes no sandbox.
type facts struct {
	release      string // of the kernel
	self         string // this program
	root         bool
	filtered     bool   // a seccomp filter is in force
	outer        string // the sandbox that this runs in
	container    bool
	maskedProc   bool
	noNamespaces string // the sysctl that turns them off
	landlockOnly bool   // that engine would work, and has not been asked for
	appArmor     bool   // Ubuntu's restriction is on
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) // absent on most kernels
	return strings.TrimSpace(string(value))
}

func isWSL1(release string) bool { return strings.HasSuffix(release, "-Microsoft") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func gatherFacts() facts {
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	mounts, _ := mountinfo.Read() // a diagnosis makes do with what it can learn
	self, _ := os.Executable()
	f := facts{
		self:    self,
		release: sysctl("kernel.osrelease"), root: os.Geteuid() == 0, filtered: mode > 0,
		container: exists("/.dockerenv") || exists("/run/.containerenv") || os.Getenv("KUBERNETES_SERVICE_HOST") != "" || os.Getenv("container") != "",
		appArmor:  sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1",
		maskedProc: slices.ContainsFunc(mounts, func(m mountinfo.Mount) bool {
			return m.Point != "/proc" && policy.Within(m.Point, "/proc") && !policy.Within(m.Point, "/proc/sys/fs/binfmt_misc")
		}),
	}
	for _, outer := range [...][2]string{{engine.Marker, "deadbolt"}, {"SANDBOX_RUNTIME", "Claude Code's or srt's"}, {"CODEX_SANDBOX_NETWORK_DISABLED", "Codex's"}, {"FLATPAK_ID", "Flatpak's"}} {
		if f.outer == "" && os.Getenv(outer[0]) != "" {
			f.outer = outer[1]
		}
	}
	f.noNamespaces = disablingSysctl()
	return f
}

// disablingSysctl names the sysctl that turns namespaces off, if one does.
func disablingSysctl() string {
	if name := "kernel.unprivileged_userns_clone"; os.Geteuid() != 0 && sysctl(name) == "0" {
		return name
	}
	for _, kind := range [...]string{"user", "mnt", "pid", "ipc", "net"} {
		if name := "user.max_" + kind + "_namespaces"; sysctl(name) == "0" {
			return name
		}
	}
	return ""
}

// diagnose turns the engines' refusals into one cause and its narrowest fix.
func diagnose(f facts, refusals []*refusal) error {
	first := refusals[0]
	e := &engine.UnavailableError{}
	switch {
	case isWSL1(f.release):
		e.Code = "wsl1"
		e.Cause, e.Fix = "WSL1 has no Linux kernel to enforce one", "upgrade to WSL2: in PowerShell, wsl --set-version DISTRIBUTION 2"
	case first.engine == plan.LandlockOnly:
		return &engine.UnavailableError{Code: "no-guard", Cause: first.Error(), Fix: "use Linux 6.2 or later with Landlock and the guard on, or another engine"}
	case errors.Is(first, errNoBwrap):
		return &engine.UnavailableError{Code: "no-bwrap", Cause: errNoBwrap.Error(), Fix: "install the bubblewrap package, or drop the choice of engine"}
	case f.outer != "":
		e.Code = "nested"
		e.Cause, e.Fix = "this is already inside a sandbox ("+f.outer+"), which forbids another", "run the command directly, or start deadbolt outside that sandbox"
	case f.noNamespaces == "kernel.unprivileged_userns_clone":
		e.Code = "namespaces-disabled"
		e.Cause, e.Fix = "user namespaces are for root only ("+f.noNamespaces+" is 0)", "sudo sysctl "+f.noNamespaces+"=1"
	case f.noNamespaces != "":
		e.Code = "namespaces-disabled"
		e.Cause, e.Fix = "user namespaces are disabled ("+f.noNamespaces+" is 0)", "sudo sysctl "+f.noNamespaces+"=10000"
	case f.maskedProc && strings.Contains(first.Error(), "/proc"):
		e.Code, e.Cause = "masked-proc", "parts of /proc are masked, as containers do, so the kernel refuses to mount a new one"
		e.Fix = "start the container with --security-opt systempaths=unconfined (Kubernetes: procMount: Unmasked)"
	case f.container && f.filtered:
		e.Code, e.Cause = "container", "this container's seccomp profile forbids user namespaces"
		e.Fix = "start the container with a profile that allows clone, unshare and the mount calls, and with --security-opt systempaths=unconfined"
	case f.appArmor && !f.root:
		file := "/etc/apparmor.d/" + apparmor.Name(f.self)
		e.Code, e.Cause = "apparmor", "AppArmor denies user namespaces to programs that have no profile"
		e.Fix = "give this one program a profile: deadbolt doctor --apparmor-profile | sudo tee " + file + " && sudo apparmor_parser -r " + file
	case errors.Is(first, unix.ENOSYS) && !f.filtered:
		e.Code = "old-kernel"
		e.Cause, e.Fix = "Linux "+f.release+" is too old", "use Linux 5.12 or later"
	case f.container:
		e.Code = "container"
		e.Cause, e.Fix = "this container forbids user namespaces", "start the container with --security-opt apparmor=unconfined, or its runtime's equivalent"
	case f.filtered:
		e.Code = "seccomp"
		e.Cause, e.Fix = "a seccomp filter forbids user namespaces", "start deadbolt outside the sandbox or service (RestrictNamespaces=) that set it"
	default:
		e.Code = "refused"
		e.Cause, e.Fix = "the kernel refused the namespaces", "look in the audit log for a security module that denied them, and for a chroot, in which none can be made"
	}
	e.Cause += " (" + first.Error() + ")"
	if f.landlockOnly && e.Code != "nested" && e.Code != "wsl1" {
		e.Fix += "; or accept the weaker landlock engine, with --engine landlock or deadbolt allow setting enableWeakerNestedSandbox"
	}
	return e
}
