package explain

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Decision is what would become of an action.
type Decision string

// The decisions.
const (
	Allowed Decision = "allowed"
	Asked   Decision = "asked" // blocked unless somebody approves it
	Blocked Decision = "blocked"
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
			b.WriteString("  to allow it: " + report.Escape(answer.Fix) + "\n")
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

// Why answers for a path, a host or a URL. A name that could be either a host
// or a file in the project, and is not an existing file, gets both answers.
func (a *Audit) Why(what string) (Answers, error) {
	reply := Answers{Version: version}
	if strings.Contains(what, "://") {
		var err error
		reply.Answers, err = a.url(what)
		return reply, err
	}
	path := Absolute(what, a.session.Site.Project, a.session.Site.Home)
	if _, err := os.Lstat(path); err != nil && !strings.Contains(what, "/") {
		host, err := policy.ParseHostRule(what)
		if t := (policy.Target{Host: host.Pattern, Port: host.Port}); err == nil && (strings.ContainsAny(what, ".:") || t.Loopback()) {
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

// Absolute expands a path as typed. A ".." is left for the caller, since its
// meaning depends on the links before it.
func Absolute(path, dir, home string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return home + path[1:]
	case filepath.IsAbs(path):
		return path
	}
	return dir + "/" + path
}

// follow resolves path, and answers if a command would not get where it leads here.
func (a *Audit) follow(kind report.Kind, path string) (real string, early *Answer) {
	if clean := filepath.Clean(path); slices.Contains([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, clean) || policy.Parent(clean) == "/dev/fd" {
		return clean, new(allowed(kind, clean, "the command's own descriptor", policy.Source{}))
	}
	real, links := a.links.Resolve(path)
	for _, link := range links {
		if v := a.paths.Read(link); !v.Allowed() {
			return real, new(a.path(kind, link, v))
		}
	}
	return real, nil
}

// Read answers for reading an absolute path.
func (a *Audit) Read(path string) Answer {
	path, early := a.follow(report.KindRead, path)
	if early != nil {
		return *early
	}
	masked := func(m policy.Mask) bool { return fspath.Real(m.Name) == path }
	if i := slices.IndexFunc(a.session.Policy.Credentials.Files, masked); i >= 0 {
		return a.masked(path, &a.session.Policy.Credentials.Files[i])
	}
	if slices.Contains(a.replaced, path) {
		return allowed(report.KindRead, path, "without its secrets", policy.Source{})
	}
	return a.path(report.KindRead, path, a.paths.Read(path))
}

func (a *Audit) masked(path string, m *policy.Mask) Answer {
	why := a.session.WhyNotMasked(m)
	if why == "" && !a.session.ShowsStandIns() {
		why = "stays hidden, since this engine cannot show a stand-in for a file"
	}
	if why != "" {
		return blocked(report.Denial{Kind: report.KindRead, Target: path, Rule: why, Source: m.Source.String()})
	}
	return allowed(report.KindRead, path, "with stand-ins for its secrets", m.Source)
}

// Write answers for making, changing or removing an absolute path.
func (a *Audit) Write(path string) Answer {
	path, early := a.follow(report.KindWrite, path)
	if early != nil {
		return *early
	}
	v := a.paths.Write(path)
	if v.Allowed() {
		v = a.inRepository(path, v)
	}
	answer := a.path(report.KindWrite, path, v)
	if v.Cause == policy.CauseProtected && v.Rule.Role == policy.RoleGitConfig && a.guarded() {
		answer.Rule += "; git may make the changes that start no program"
	}
	return answer
}

func (a *Audit) guarded() bool {
	info, err := a.session.Describe()
	return err == nil && info.Guard
}

// inRepository adds what the guard knows and the policy does not: the hooks
// and config of repositories at any depth.
func (a *Audit) inRepository(path string, v policy.Verdict) policy.Verdict {
	r, ok := repo.Find(filepath.Dir(path))
	if !ok {
		return v
	}
	files := a.files
	files.Protect = r.Rules()
	if nested := policy.NewMatcher(files, false).Write(path); !nested.Allowed() && a.guarded() {
		return nested
	}
	return v
}

func (a *Audit) path(kind report.Kind, path string, v policy.Verdict) Answer {
	if own := a.providedInside(path); own != "" && v.Rule == nil {
		return allowed(kind, path, own, policy.Source{})
	}
	switch {
	case runtime.GOOS == "linux" && v.Rule == nil && path != "/dev" && policy.Within(path, "/dev"):
		return blocked(report.Denial{Kind: kind, Target: path, Rule: "not listed under sandbox.devices", Source: policy.Source{}.String()})
	case !v.Allowed():
		return blocked(report.ForPath(kind, path, a.session.Site.Home, v))
	case v.Rule == nil:
		return allowed(kind, path, "no rule hides it", policy.Source{})
	}
	return allowed(kind, path, v.Rule.Source.Key+" "+v.Rule.String(), v.Rule.Source)
}

// providedInside names the writable things that no path rule describes.
func (a *Audit) providedInside(path string) string {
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
func (a *Audit) Socket(path string) Answer {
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
