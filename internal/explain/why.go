package explain

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Decision is what would become of an action.
type Decision string

// The decisions.
const (
	Allowed Decision = "allowed"
	Asked   Decision = "asked" // blocked unless somebody approves it
	Blocked Decision = "blocked"
	Private Decision = "private" // it succeeds, and the user's own file stays as it is
)

// Answer says whether one action would be allowed, and by which rule.
type Answer struct {
	Kind     report.Kind `json:"kind"`
	Target   string      `json:"target"`
	Decision Decision    `json:"decision"`
	Rule     string      `json:"rule"`
	Source   string      `json:"source"`
	Fix      string      `json:"fix,omitempty"`
}

// Answers is the reply to one question.
type Answers struct {
	Version int      `json:"version"`
	Answers []Answer `json:"answers"`
}

// Text renders the answers for a person.
func (a Answers) Text() string {
	var b strings.Builder
	for _, answer := range a.Answers {
		b.WriteString(report.Escape(fmt.Sprintf("%s %s: %s: %s (%s)", answer.Kind, answer.Target, answer.Decision, answer.Rule, answer.Source)) + "\n")
		if answer.Fix != "" {
			b.WriteString(pick(answer.Decision == Private, "  to change your own: ", "  to allow it: ") + report.Escape(answer.Fix) + "\n")
		}
	}
	return b.String()
}

func blocked(d report.Denial) Answer {
	return Answer{Kind: d.Kind, Target: d.Target, Decision: Blocked, Rule: d.Rule, Source: d.Source, Fix: d.Remedy.String()}
}

func allowed(kind report.Kind, target, rule string, source policy.Source) Answer {
	return Answer{Kind: kind, Target: target, Decision: Allowed, Rule: rule, Source: source.String()}
}

// Why answers for a path, a host, a URL or a variable. A name that could be either a host
// or a file in the project, and is not an existing file, gets both answers.
func (a *Explainer) Why(what string) (Answers, error) {
	reply := Answers{Version: version}
	if strings.Contains(what, "://") {
		var err error
		reply.Answers, err = a.url(what)
		return reply, err
	}
	path := fspath.Absolute(what, a.session.Dirs.Project, a.session.Dirs.Home)
	if _, err := os.Lstat(path); err != nil && !strings.Contains(what, "/") {
		if name := strings.TrimPrefix(what, "$"); a.namesVariable(name) {
			reply.Answers = []Answer{a.Variable(name)}
			return reply, nil
		}
		host, err := policy.ParseHostRule(what)
		t := policy.Target{Host: host.Pattern, Port: host.Port}
		if looksLikeHost := strings.ContainsAny(what, ".:") || t.Loopback(); err == nil && looksLikeHost {
			reply.Answers = slices.Concat([]Answer{a.Connect(t)}, a.requests(t, ""))
			if _, isAddress := t.Addr(); isAddress || t.Port != 0 || t.Loopback() {
				return reply, nil
			}
		}
	}
	reply.Answers = append(reply.Answers, a.Read(path), a.Write(path))
	if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeSocket != 0 {
		reply.Answers = append(reply.Answers, a.Socket(path))
	}
	return reply, nil
}

// ownDescriptor answers for /dev/stdout and the like, which lead elsewhere for a
// command than they do here.
func ownDescriptor(kind report.Kind, path string) (Answer, bool) {
	path = filepath.Clean(path)
	own := slices.Contains([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, path) || policy.Parent(path) == "/dev/fd"
	return allowed(kind, path, "the command's own descriptor", policy.Source{}), own
}

// Read answers for reading an absolute path.
func (a *Explainer) Read(path string) Answer {
	if answer, ok := ownDescriptor(report.KindRead, path); ok {
		return answer
	}
	read := a.paths.Read(path)
	masked := func(m policy.Mask) bool { return fspath.Real(m.Name) == read.Path }
	switch i := slices.IndexFunc(a.session.Policy.Credentials.Files, masked); {
	case i >= 0:
		return maskedAnswer(read, a.session.Policy.Credentials.Files[i])
	case read.Replaced != nil:
		return allowed(report.KindRead, read.Path, "without its secrets", policy.Source{})
	}
	return a.describe(report.KindRead, read)
}

func maskedAnswer(read policy.Answer, m policy.Mask) Answer {
	if m.Barred == "" && read.Replaced != nil {
		return allowed(report.KindRead, read.Path, "with stand-ins for its secrets", m.Source)
	}
	why := cmp.Or(m.Barred, "stays hidden, since this engine cannot show a stand-in for a file")
	return blocked(report.Denial{Kind: report.KindRead, Target: read.Path, Rule: why, Source: m.Source.String()})
}

// Write answers for making, changing or removing an absolute path.
func (a *Explainer) Write(path string) Answer {
	if answer, ok := ownDescriptor(report.KindWrite, path); ok {
		return answer
	}
	write := a.paths.Write(path)
	answer := a.describe(report.KindWrite, write)
	if write.Cause == policy.CauseOutside && policy.InLayer(a.paths.Policy().Layers, write.Path) {
		answer.Decision, answer.Rule = Private, "it is in a layer, so only this project's commands see the change"
	}
	if write.Cause == policy.CauseProtected && write.Rule.Role == policy.RoleGitConfig && a.engine.Guard {
		answer.Rule += "; git may make the changes that start no program, and others wait for deadbolt review"
	} else if a.engine.Guard && write.Holdable() && a.paths.Policy().Grants()(write.Path) {
		answer.Rule += "; a change waits for deadbolt review, unless you had that content before"
	}
	return answer
}

// describe words an answer, and says so where the engine falls short of a rule.
func (a *Explainer) describe(kind report.Kind, got policy.Answer) Answer {
	answer := a.path(kind, got.Path, got.Verdict)
	if got.Allowed() == got.Intended.Allowed() {
		return answer
	}
	if got.Cause == policy.CauseHidden {
		answer.Rule += "; an exception in a hidden folder holds only for what exists when a command starts"
		return answer
	}
	rule := got.Intended.Rule
	unenforced := fmt.Sprintf("%s %s (%s)", rule.Source.Key, rule, rule.Source)
	switch {
	case kind == report.KindRead:
		answer.Rule += "; the search for the matches of " + unenforced + " ends before it gets here"
	case rule.Source.Scope == policy.ScopeBuiltIn && rule.Glob == "":
		answer.Rule += "; only the guard could protect it (" + rule.Source.Key + ")"
	default:
		answer.Rule += "; without the guard, " + unenforced + " covers only what exists when a command starts"
	}
	return answer
}

func (a *Explainer) path(kind report.Kind, path string, v policy.Verdict) Answer {
	if own := a.providedInside(path); own != "" && v.Rule == nil {
		return allowed(kind, path, own, policy.Source{})
	}
	switch {
	case runtime.GOOS == "linux" && v.Rule == nil && path != "/dev" && policy.Within(path, "/dev"):
		return blocked(report.Denial{Kind: kind, Target: path, Rule: "not listed under sandbox.devices", Source: policy.Source{}.String(), Remedy: report.Set("devices", path)})
	case !v.Allowed():
		return blocked(report.ForPath(kind, path, a.session.Dirs.Home, v))
	case v.Rule == nil:
		return allowed(kind, path, "no rule hides it", policy.Source{})
	}
	return allowed(kind, path, v.Rule.Source.Key+" "+v.Rule.String(), v.Rule.Source)
}

// providedInside names the writable things that no path rule describes.
func (a *Explainer) providedInside(path string) string {
	engine := a.session.Policy.Engine
	listed := func(device policy.Entry) bool {
		matches, _ := filepath.Match(device.Value, path) // checked when it was read
		return matches || policy.Within(path, device.Value)
	}
	switch {
	case slices.Contains([]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}, path):
		return "a basic device"
	case runtime.GOOS != "linux":
	case slices.ContainsFunc(engine.Devices, listed):
		return "listed under devices"
	case policy.Within(path, "/dev/shm"), policy.Within(path, "/dev/pts"), path == "/dev/ptmx":
		return "the sandbox's own, not the host's"
	case engine.PrivateTmp.Value && policy.Within(path, "/tmp"):
		return "the private temp folder, not the host's"
	}
	return ""
}

// Socket answers for connecting to one of the host's Unix sockets.
func (a *Explainer) Socket(path string) Answer {
	network := a.session.Policy.Network
	if network.AllUnixSockets.Value {
		return allowed(report.KindSocket, path, network.AllUnixSockets.Source.Key, network.AllUnixSockets.Source)
	}
	if !strings.HasPrefix(path, "@") {
		path = fspath.Real(path)
	}
	i := slices.IndexFunc(network.UnixSockets, func(r policy.PathRule) bool {
		return policy.Network{UnixSockets: []policy.PathRule{r}}.SocketMatcher()(path)
	})
	if i < 0 {
		return blocked(report.ForSocket(path))
	}
	rule := network.UnixSockets[i]
	return allowed(report.KindSocket, path, rule.Source.Key+" "+rule.String(), rule.Source)
}
