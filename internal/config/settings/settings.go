// Package settings turns settings files, flags and remembered choices into a
// policy that holds the users' own rules. Paths are absolute, with their links
// unresolved.
//
// Each source is read into a list of changes (reader.go) through the table of
// keys (keys*.go). The changes are then applied lowest scope first, less those
// that a lock or missing trust holds back (merge.go).
package settings

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Flags is what the caller adds to the files.
type Flags struct {
	Dir string // base of relative paths below; the project if empty

	// Settings lists files, or JSON objects given inline. Later ones win.
	Settings []string

	AllowWrite, DenyWrite []string
	AllowRead, DenyRead   []string
	AllowHosts            []string
	PassEnv               []string
	Engine, Memory        string
	Processes             int

	// SandboxOnly says that the caller ignores Policy.Commands, so that
	// untrusted grants which only affect those need no notice or question.
	SandboxOnly bool

	// SRT reads Settings, or else ~/.srt-settings.json, in srt's format and
	// with its defaults, in place of the managed, project and user files.
	SRT bool
}

// Result is the outcome of loading.
type Result struct {
	Policy *policy.Policy

	// Notices holds the warnings and then the notice about untrusted grants,
	// each one line that is safe to print.
	Notices []string
	// Warnings holds all the warnings, of which Notices has the first few.
	Warnings []string

	Files []File // those that were read, lowest scope first
	Rules []Rule // everything that they and the flags say, in the same order

	// SafeDirectories is srt's git.safeDirectories.
	SafeDirectories []string

	inputs  inputs
	choices remembered
	ask     bool
}

// File is a settings file that was read.
type File struct {
	Path  string
	Scope policy.Scope
}

// Status says what became of a rule.
type Status string

// The statuses. Their values appear in the output of `status --json`.
const (
	Applied    Status = "applied"
	Overridden Status = "overridden" // by a higher scope
	Untrusted  Status = "untrusted"
	Ignored    Status = "ignored"
)

// Rule is one scalar or list entry of the settings.
type Rule struct {
	Source policy.Source // its Key names the setting
	Value  string        // resolved and safe to print
	Status Status
	Note   string // why it is not applied, or does less than it seems to
	Grant  bool   // a project's rule that needs the user's trust

	Path           *policy.PathRule // set if it is about a path
	Allows, Writes bool             // whether it opens that path, and for writing
	Host           *policy.HostRule // set if it allows a host
}

// Error is a fault in the settings. Nothing may run after one.
type Error struct {
	Source policy.Source
	Cause  string
}

func (e *Error) Error() string { return report.Escape(located(e.Source, e.Cause)) }

func located(source policy.Source, text string) string {
	if text = report.Shorten(text); source.Key == "" {
		return fmt.Sprintf("%s: %s", source, text)
	}
	return fmt.Sprintf("%s: %s: %s", source, report.Shorten(source.Key), text)
}

// inputs is everything but the remembered choices, which can change during a run.
type inputs struct {
	dirs   project.Dirs
	flags  Flags
	layers []*layer
	obeyed []string
	stores []state.Store
	top    string // of the project's work tree
}

// Load reads every scope for the project. It takes locations from s alone,
// never from the process's environment.
func Load(s project.Dirs, flags Flags) (*Result, error) { return load(s, flags, managedDir) }

// Again is Load for what is already running under r. A file that is faulty, or that was
// named and has gone, counts as it did for r, so that it holds up no change in the others.
func (r *Result) Again() (*Result, error) {
	return loadWith(r.inputs.dirs, r.inputs.flags, managedDir, func(s project.Dirs, p place) (*layer, error) {
		if l, err := readPlace(s, p); err == nil {
			return l, nil
		}
		if i := slices.IndexFunc(r.inputs.layers, func(l *layer) bool { return l.place == p && !l.borrowed }); i >= 0 {
			return r.inputs.layers[i], nil
		}
		return nil, nil
	})
}

func load(s project.Dirs, flags Flags, managed string) (*Result, error) {
	return loadWith(s, flags, managed, readPlace)
}

func loadWith(s project.Dirs, flags Flags, managed string, read func(project.Dirs, place) (*layer, error)) (*Result, error) {
	if flags.Dir == "" {
		flags.Dir = s.Project
	}
	places, obeyed, err := findPlaces(s, flags, managed)
	if err != nil {
		return nil, err
	}
	in := inputs{dirs: s, flags: flags, obeyed: obeyed, stores: state.Stores(s)}
	if in.top, _ = repo.Checkouts(s.Project, s.Home); !flags.SRT {
		in.layers = readTopHosts(s, in.top)
	}
	for _, p := range places {
		l, err := read(s, p)
		if err != nil {
			return nil, err
		}
		if l != nil {
			in.layers = append(in.layers, l)
		}
	}
	l, err := readFlags(s, flags)
	if err != nil {
		return nil, err
	}
	in.layers = append(in.layers, l)
	choices, err := readStores(in.stores)
	if err != nil {
		return nil, err
	}
	return in.merge(choices)
}

// Reload returns r itself if the remembered choices are as they were, which
// costs a few small reads, and otherwise a new result under the same files and
// flags. It is safe for concurrent use.
func (r *Result) Reload() (*Result, error) {
	choices, err := readStores(r.inputs.stores)
	if err != nil {
		return nil, err
	}
	if choices.equal(r.choices) {
		return r, nil
	}
	return r.inputs.merge(choices)
}

// With returns the result as it would be if store held other choices.
func (r *Result) With(store state.Store, choices state.Choices) (*Result, error) {
	changed, err := store.Holding(choices)
	if err != nil {
		return nil, err
	}
	all := slices.Clone(r.choices)
	for i := range all {
		if all[i].Folder == store.Folder {
			all[i] = changed
		}
	}
	return r.inputs.merge(all)
}

// Grants returns what the project's settings ask for, trusted or not.
func (r *Result) Grants() []Rule {
	var grants []Rule
	for _, rule := range r.Rules {
		if rule.Grant {
			grants = append(grants, rule)
		}
	}
	return grants
}

// ShouldAsk reports whether an untrusted grant matters to this run and the
// user has not yet refused it.
func (r *Result) ShouldAsk() bool { return r.ask }

// Untrusted returns the grants that wait for the user.
func (r *Result) Untrusted() []Rule {
	return slices.DeleteFunc(r.Grants(), func(rule Rule) bool { return rule.Status != Untrusted })
}

// Trust accepts exactly the grants that Grants lists, whatever the files have
// come to say since, and logs the new ones.
func (r *Result) Trust() error {
	isUsers := func(rule Rule) bool { return rule.Source.Scope == policy.ScopeUser }
	if err := state.Trust(r.inputs.dirs, identities(slices.DeleteFunc(r.Grants(), isUsers))); err != nil {
		return err
	}
	// What the user's own file means is the same in every project.
	if own := slices.DeleteFunc(r.Untrusted(), func(rule Rule) bool { return !isUsers(rule) }); len(own) > 0 {
		if err := state.Global(r.inputs.dirs).Update(func(c *state.Choices) error {
			c.Trusted = append(c.Trusted, identities(own)...)
			return nil
		}); err != nil {
			return err
		}
	}
	var entries []state.Entry
	for _, rule := range r.Untrusted() {
		entries = append(entries, state.Entry{Event: state.EventTrusted, Target: rule.logged(), Source: rule.Source.String()})
	}
	return state.NewLog(r.inputs.dirs).Add(entries...)
}

// logged leaves out a command's arguments, among which Claude Code's saved
// rules often have a token.
func (r Rule) logged() string {
	if r.Path != nil || r.Host != nil {
		return r.Source.Key + " " + r.Value
	}
	word, _, _ := strings.Cut(r.Value, " ")
	if word, _, _ = strings.Cut(word, "="); word != r.Value {
		word += " …"
	}
	return r.Source.Key + " " + word
}

// Decline remembers that the user refused the untrusted grants.
func (r *Result) Decline() error { return state.Decline(r.inputs.dirs, identities(r.Grants())) }

func identities(rules []Rule) []state.Grant {
	ids := make([]state.Grant, len(rules))
	for i, rule := range rules {
		ids[i] = rule.identity()
	}
	return ids
}

func (r Rule) identity() state.Grant {
	sum := sha256.Sum256([]byte(r.Source.File + "\x00" + r.Source.Key + "\x00" + r.Value))
	return state.Grant(hex.EncodeToString(sum[:]))
}
