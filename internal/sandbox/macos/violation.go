//go:build darwin || linux

package macos

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/profile"
)

// violation is one denial as the kernel words it.
type violation struct {
	operation, target string
	pid               int
}

// parseViolation reads "Sandbox: name(pid) deny(1) operation target\ntag", which
// may begin with "3 duplicate reports for ".
func parseViolation(message, tag string) (violation, bool) {
	message, tagged := strings.CutSuffix(message, "\n"+tag)
	who, rest, denied := strings.Cut(message, ") deny(")
	pid, _ := strconv.Atoi(who[strings.LastIndexByte(who, '(')+1:]) // zero is no process
	_, rest, counted := strings.Cut(rest, ") ")
	operation, target, _ := strings.Cut(rest, " ")
	return violation{operation, target, pid}, tagged && denied && counted && operation != ""
}

// explainer turns violations into denials that name a rule and a fix.
type explainer struct {
	policy *policy.Policy
	files  *policy.Matcher
	home   string
	trace  bool
}

func newExplainer(adapted *policy.Policy, spec engine.Spec) explainer {
	return explainer{
		files:  policy.NewMatcher(adapted.Files, true),
		policy: adapted,
		home:   spec.Dirs.Home, trace: spec.Trace,
	}
}

// report tells the command of that spec, unless it is nil.
func (e explainer) report(v violation, to *engine.Spec) {
	if to == nil {
		return
	}
	e.trace = to.Trace
	if d := e.explain(v); d.Kind != "" {
		to.Deny(d)
	}
}

// bash 3.2 ignores TMPDIR. It makes a here-document in the first of these that is
// writable, or else in the current folder. They stay closed even for its names: a
// command could swap the file of a script outside between its writing and its reading.
var sharedTemps = [...]string{"/private/var/tmp", "/private/tmp"}

const hereDocument = "sh-thd-"

// explain returns the zero Denial for what system libraries try at every start
// and do without.
func (e explainer) explain(v violation) report.Denial {
	isPath := strings.HasPrefix(v.target, "/")
	switch op := v.operation; {
	case op == "file-write-data" && slices.Contains(sharedTemps[:], v.target): // a look for a writable folder
	case strings.HasPrefix(op, "file-write") && isPath:
		return e.write(v.target)
	case op == "file-read-data" && isPath && e.trace:
		if verdict := e.files.Read(v.target); !verdict.Allowed() {
			return report.ForPath(report.KindRead, v.target, e.home, verdict)
		}
	case strings.HasPrefix(op, "forbidden-link-priv"):
		return minor(report.KindWrite, report.CauseUnsupported, v.target, "a hard link would make a read-only file writable", report.Advise("copy the file instead"))
	case op == "file-clone":
		return minor(report.KindRead, report.CauseUnsupported, v.target, "a clone could reveal hidden files", report.Advise("copy it instead"))
	case strings.HasPrefix(op, "network-"):
		return explainNetwork(v, isPath)
	case strings.HasPrefix(op, "process-exec") && isPath:
		return minor(report.KindExec, report.CauseUnsupported, v.target, "macOS runs no setuid program in a sandbox", report.Exclude())
	case op == "lsopen" || op == "appleevent-send":
		return minor(report.KindExec, report.CauseWayOut, "an application", "it would run outside the sandbox", report.Set("allowAppleEvents"))
	case op == "ipc-sysv-shm" || op == "ipc-sysv-sem":
		return minor(report.KindConnect, report.CauseUnlisted, "System V IPC", "macOS shares it with the host", report.Set("allowSystemVIPC"))
	case op == "signal":
		return explainSignal(v.target)
	case op == "mach-lookup":
		return e.service(v.target)
	}
	return report.Denial{}
}

func minor(kind report.Kind, cause report.Cause, target, rule string, remedy report.Remedy) report.Denial {
	return report.Denial{Kind: kind, Cause: cause, Target: target, Rule: rule, Remedy: remedy, Source: policy.ScopeBuiltIn.String(), Minor: true}
}

// explainSignal reads "others [name(pid)] signum:15". Not every version gives the name or the number.
func explainSignal(target string) report.Denial {
	process, _, _ := strings.Cut(strings.TrimPrefix(target, "others "), " signum:")
	return minor(report.KindSignal, report.CauseWayOut, strings.Trim(process, "[]"), "it is running outside this sandbox, or started under other rules",
		report.Advise("stop it where it was started; deadbolt ps lists this project's sessions, and deadbolt stop ends them"))
}

func (e explainer) write(path string) report.Denial {
	if policy.Within(path, "/dev") {
		return minor(report.KindWrite, report.CauseUnlisted, path, "not a listed device", report.Remedy{})
	}
	verdict := e.files.Write(path)
	isDotGit := filepath.Base(path) == ".git" && verdict.Cause == policy.CauseProtected
	switch {
	case profile.InRepository(e.policy, path) && (verdict.Allowed() || isDotGit):
		d := minor(report.KindWrite, report.CauseProtected, path, "macOS cannot check the hooks and config of a new or nested repository", report.Set("allowNewRepositories"))
		d.Minor = false
		return d
	case !verdict.Allowed() && strings.HasPrefix(filepath.Base(path), hereDocument):
		return minor(report.KindWrite, report.CauseUnsupported, path, "macOS's bash makes a here-document in the current folder, which is not writable",
			report.Advise("run the script from the project or $TMPDIR, or with zsh or a newer bash"))
	case !verdict.Allowed():
		return report.ForPath(report.KindWrite, path, e.home, verdict)
	}
	if rule := e.files.Pinned(path); rule != nil {
		d := minor(report.KindWrite, report.CauseProtected, path, "it would make or move the folder that holds "+rule.String(), report.Advise("do that outside the sandbox"))
		d.Source = rule.Source.String()
		return d
	}
	return minor(report.KindWrite, report.CauseProtected, path, "it would move a writable folder or a socket, or imitate a protected name", report.Remedy{})
}

func explainNetwork(v violation, isPath bool) report.Denial {
	address := strings.TrimPrefix(strings.TrimPrefix(v.target, "remote:"), "local:")
	switch {
	case strings.HasSuffix(v.target, "/mDNSResponder"):
		return minor(report.KindConnect, report.CauseUnsupported, "the name resolver", "only the proxy looks up names", report.Advise("make the program use $HTTPS_PROXY"))
	case v.target == "/private/var/run/syslog" || address == "":
		return report.Denial{}
	case isPath:
		return minor(report.KindSocket, report.CauseUnlisted, v.target, "not a listed socket", report.Allow(report.GrantSocket, v.target))
	case v.operation != "network-outbound":
		return minor(report.KindListen, report.CauseUnlisted, address, "macOS has no private loopback", report.Set("network.allowLocalBinding"))
	}
	d := minor(report.KindConnect, report.CauseUnlisted, address, "not through the proxy",
		report.Allow(report.GrantHost, "localhost:"+address[strings.LastIndexByte(address, ':')+1:]))
	d.Remedy.Advice = "make the program use $HTTPS_PROXY, or for a server on this Mac:"
	d.Minor = false
	return d
}

func (e explainer) service(name string) report.Denial {
	name, _, _ = strings.Cut(name, " ") // the kernel may add "(per-pid)"
	d := minor(report.KindConnect, report.CauseUnlisted, "Mach service "+name, "not a listed service", report.Set("network.allowMachLookup", name))
	switch name {
	case "com.apple.trustd.agent", "com.apple.TrustEvaluationAgent":
		d.Rule, d.Remedy = "it checks certificates, and fetches URLs for that outside the proxy", report.Set("enableWeakerNetworkIsolation")
	case "com.apple.SecurityServer":
		d.Rule = "the keychain is a credential store"
	case "com.apple.FSEvents", "com.apple.pasteboard.1":
	default:
		if !e.trace {
			return report.Denial{}
		}
	}
	return d
}
