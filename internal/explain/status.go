package explain

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/config"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Status is all that is enforced, and who said so.
type Status struct {
	Version int    `json:"version"`
	Project string `json:"project"`
	Engine  Engine `json:"engine"`
	Undo    Undo   `json:"undo"`
	Held    int    `json:"held"` // the changes that wait for review

	Resources Resources `json:"resources"`
	Sessions  string    `json:"sessions"` // what differs in one from the host

	Mode           string   `json:"mode"`
	EscapeHatch    bool     `json:"allowUnsandboxedCommands"`
	AsksAboutHosts bool     `json:"asksAboutHosts"`
	Excluded       []string `json:"excludedCommands"`

	Files    []File    `json:"files"`
	Rules    []Rule    `json:"rules"`
	BuiltIn  []BuiltIn `json:"builtIn"`
	Withheld []string  `json:"withheldVariables"`
	Warnings []string  `json:"warnings"`

	home   string
	Expand bool `json:"-"` // Text lists the paths of the built-in rules, not only their kinds
}

// Engine is what would build the sandbox, or else why nothing can.
type Engine struct {
	Name   string   `json:"name"`
	Guard  bool     `json:"guard"`
	Weaker []string `json:"weaker"`
	Error  string   `json:"error,omitempty"`
}

// Resources is what each command may use. Zero is no bound.
type Resources struct {
	MemoryBytes int64  `json:"memoryBytes"`
	Processes   int    `json:"processes"`
	Method      string `json:"method"` // "cgroup" or "polling"
}

// Undo says how commands' changes are recorded.
type Undo struct {
	Method     changes.Method `json:"method,omitempty"` // none if nothing is recorded
	MaxSizeMB  int64          `json:"maxSizeMB"`
	MaxAgeDays int            `json:"maxAgeDays"`
	Weaker     []string       `json:"weaker"`
}

// File is a settings file that was read.
type File struct {
	Path  string `json:"path"`
	Scope string `json:"scope"`
}

// Rule is one entry of the settings or flags.
type Rule struct {
	Key            string          `json:"key"`
	Value          string          `json:"value"`
	Scope          string          `json:"scope"`
	File           string          `json:"file,omitempty"`
	Line           int             `json:"line,omitempty"`
	Status         settings.Status `json:"status"`
	Note           string          `json:"note,omitempty"`
	MatchesNothing bool            `json:"matchesNothing,omitempty"`
}

// BuiltIn is one of deadbolt's own rules about paths.
type BuiltIn struct {
	Effect string `json:"effect"`
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Status looks on the disk for what each rule matches.
func (a *Explainer) Status() Status {
	s := a.session
	commands := s.Policy.Commands
	status := Status{
		Version: version, Project: s.Dirs.Project, home: s.Dirs.Home,
		Mode: commands.Mode.Value.String(), EscapeHatch: !commands.NoEscape.Value,
		AsksAboutHosts: !s.Policy.Network.Strict.Value && !s.Policy.SRT,
		Files:          []File{}, Rules: a.rules(), BuiltIn: a.builtIn(), Undo: a.undo(), Held: held.Count(s.Dirs),
		Withheld: append([]string{}, toolenv.Withheld(s.Dirs.Env, s.Policy)...),
		Warnings: append([]string{}, s.Settings.Warnings...),
	}
	// The session's notices are those of the settings, and then those about the built-in rules.
	status.Warnings = append(status.Warnings, s.Notices[len(s.Settings.Notices):]...)
	status.Warnings = append(status.Warnings, config.SearchWarnings(a.paths.Policy())...)
	status.Resources = Resources{s.Policy.Resources.Memory.Value, s.Policy.Resources.Processes.Value, a.engine.Resources}
	status.Sessions, status.Excluded = a.engine.Sessions, []string{}
	for _, entry := range commands.Excluded {
		status.Excluded = append(status.Excluded, entry.Value)
	}
	for _, f := range s.Settings.Files {
		status.Files = append(status.Files, File{f.Path, f.Scope.String()})
	}
	status.Engine = Engine{Name: a.engine.Name, Guard: a.engine.Guard, Weaker: append([]string{}, a.engine.Weaker...)}
	if a.engineErr != nil {
		status.Engine.Error = a.engineErr.Error()
	}
	return status
}

func (a *Explainer) undo() Undo {
	p := a.session.Policy
	u := Undo{MaxSizeMB: p.Undo.MaxSize() >> 20, MaxAgeDays: int(p.Undo.MaxAge().Hours() / 24), Weaker: []string{}}
	switch {
	case p.Undo.Off.Value, p.SRT, a.engineErr != nil:
	case a.engine.Guard:
		u.Method = changes.ByGuard
	default:
		u.Method, u.Weaker = changes.BySnapshot, changes.SnapshotLimits()
	}
	return u
}

func (a *Explainer) rules() []Rule {
	hosts := policy.NewHosts(policy.Network{Deny: a.session.Policy.Network.Deny})
	disk := search{searchBudget}
	rules := []Rule{}
	for _, r := range a.session.Settings.Rules {
		rule := Rule{
			Key: r.Source.Key, Value: r.Value, Scope: r.Source.Scope.String(), File: r.Source.File, Line: r.Source.Line,
			Status: r.Status, Note: r.Note,
		}
		switch {
		case r.Status != settings.Applied:
		case r.Host != nil:
			if deny := hosts.Decide(policy.Target{Host: r.Host.Pattern, Port: r.Host.Port}).Rule; deny != nil {
				rule.Status, rule.Note = settings.Overridden, "by "+deny.Source.String()
			}
		case r.Path != nil:
			rule.Status, rule.Note = a.pathStatus(r)
			rule.MatchesNothing = !r.Path.EveryRoot && disk.matchesNothing(a.resolved(*r.Path))
		}
		rule.Note = report.Escape(rule.Note)
		rules = append(rules, rule)
	}
	return rules
}

// pathStatus says what the complete policy makes of a rule that the settings applied.
func (a *Explainer) pathStatus(r settings.Rule) (status settings.Status, note string) {
	path := a.resolved(*r.Path)
	switch deny := a.overriding(r, path); {
	case !a.enforces(*r.Path) && r.Allows:
		return settings.Ignored, "it runs through a link that sandboxed commands can change"
	case !a.enforces(*r.Path):
		return settings.Overridden, "by " + pick(a.session.Policy.SRT, "filesystem.allowRead or ", "") + "filesystem.disabled"
	case deny != nil:
		return settings.Overridden, "by " + deny.Source.Key + ", " + deny.Source.String()
	case path.Base != r.Path.Base:
		return settings.Applied, "leads to " + path.String()
	}
	return settings.Applied, ""
}

// overriding returns the denial that leaves a grant of one path without effect.
func (a *Explainer) overriding(r settings.Rule, path policy.PathRule) *policy.PathRule {
	if !r.Allows || path.Glob != "" || path.Base[0] != '/' {
		return nil
	}
	v := a.paths.Matcher.Read(path.Base)
	if r.Writes {
		v = a.paths.Matcher.Write(path.Base)
	}
	if v.Allowed() {
		return nil
	}
	return v.Rule
}

func (a *Explainer) builtIn() []BuiltIn {
	var rules []BuiltIn
	files := a.paths.Policy().Files
	seen := map[BuiltIn]bool{}
	for _, list := range [...]struct {
		effect string
		rules  []policy.PathRule
	}{
		{"writable", files.AllowWrite}, {"hidden", files.DenyRead}, {"readable", files.AllowRead},
		{"protected", slices.Concat(files.Protect, files.DenyWrite)}, {"unprotected", files.Unprotect},
		{"redacted", a.paths.Policy().Replaced},
	} {
		for _, r := range list.rules {
			if rule := (BuiltIn{list.effect, r.String(), r.Source.Key}); r.Source.Scope == policy.ScopeBuiltIn && !seen[rule] {
				seen[rule] = true
				rules = append(rules, rule)
			}
		}
	}
	for _, l := range a.paths.Policy().Layers {
		rules = append(rules, BuiltIn{"layered", l.Path, "tools' folders, whose changes stay private"})
	}
	return rules
}
