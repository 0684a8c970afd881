//go:build linux || darwin

package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Grant would have let some blocked actions through.
type Grant struct {
	Fix     string        `json:"fix"`
	Remedy  report.Remedy `json:"remedy"` // Fix as data
	Targets []string      `json:"targets"`
	Rule    string        `json:"rule"` // that blocked the first

	cause report.Cause
}

func (g Grant) text() string {
	const most = 5
	text := "blocked: " + report.Escape(g.Rule) + "\n" + indented(g.Targets[:min(len(g.Targets), most)])
	if len(g.Targets) > most {
		text += fmt.Sprintf("  and %d more\n", len(g.Targets)-most)
	}
	return text + indented([]string{"to allow it: " + g.Fix})
}

// blocked returns the grants for what has been blocked since the last review, and would be still.
func (r *Review) blocked() []Grant {
	entries, _, err := state.ReadLog(r.session.Dirs)
	r.warn(err)
	since := r.since.Truncate(time.Millisecond) // as the log has it
	entries = slices.DeleteFunc(entries, func(e state.Entry) bool {
		return e.Event != state.EventDenied || e.Remedy.Grant == "" || e.Time.Before(since)
	})
	if len(entries) == 0 {
		return nil
	}
	explainer, err := explain.New(r.session)
	if err != nil {
		r.warn(err)
		return nil
	}
	byFix := map[string]*Grant{}
	for _, e := range entries {
		e.Remedy.Advice = ""
		fix := e.Remedy.String()
		if g := byFix[fix]; g != nil {
			g.Targets = append(g.Targets, e.Target)
		} else {
			byFix[fix] = &Grant{Remedy: e.Remedy, Targets: []string{e.Target}, Rule: e.Rule, cause: e.Cause}
		}
	}
	var grants []Grant
	for _, fix := range slices.Sorted(maps.Keys(byFix)) {
		if g := byFix[fix]; !r.isGiven(explainer, g.Remedy) {
			grants = append(grants, *g)
		}
	}
	rules := r.session.Policy.Matcher()
	return group(grants, func(dir string) bool {
		return isNarrow(dir, r.session.Dirs.Home, r.session.Dirs.Project) && rules.Pinned(dir) == nil
	})
}

func (r *Review) isGiven(explainer *explain.Explainer, remedy report.Remedy) bool {
	key, values := remedy.Grant.Setting(), remedy.Values
	if remedy.Grant == report.GrantSetting && len(values) > 0 {
		key, values = values[0], values[1:]
	}
	isSet := func(value string) bool {
		return slices.ContainsFunc(r.session.Settings.Rules, func(rule settings.Rule) bool {
			return strings.HasSuffix(rule.Source.Key, key) && rule.Status == settings.Applied && rule.Value == value
		})
	}
	if len(values) == 0 {
		return key != "" && isSet("true")
	}
	return !slices.ContainsFunc(values, func(value string) bool {
		var answer explain.Answer
		switch remedy.Grant {
		case report.GrantWrite:
			answer = explainer.Write(value)
		case report.GrantRead:
			answer = explainer.Read(value)
		case report.GrantSocket:
			answer = explainer.Socket(value)
		case report.GrantHost:
			if rule, err := policy.ParseHostRule(value); err == nil {
				answer = explainer.Connect(policy.Target{Host: rule.Pattern, Port: rule.Port})
			}
		default:
			return !isSet(value)
		}
		return answer.Decision != explain.Allowed
	})
}

// sharedFolders lie in the home folder, and hold the files of many programs.
var sharedFolders = []string{
	".cache", ".config", ".local", ".local/share", ".local/state", ".local/lib", ".local/bin", "bin",
	"Desktop", "Documents", "Downloads", "Library", "Library/Caches", "Library/Application Support",
}

// isNarrow reports whether a folder is likely to belong to one program.
func isNarrow(dir, home, project string) bool {
	if policy.Within(home, dir) || policy.Within(project, dir) {
		return false
	}
	if name, inHome := strings.CutPrefix(dir, home+"/"); inHome {
		return !slices.Contains(sharedFolders, name)
	}
	return strings.Count(dir, "/") > 2 // not /var/lib
}

// group joins the grants to write that lie in one narrow folder into a grant of the
// deepest folder that holds them all. Hosts are never joined, since a wildcard would let
// in others, and neither are protected and hidden paths.
func group(grants []Grant, narrow func(dir string) bool) []Grant {
	var grouped []Grant
	at := map[string]int{} // by the widest narrow folder
	joins := func(g Grant) bool {
		return g.Remedy.Grant == report.GrantWrite && len(g.Remedy.Values) == 1 && g.cause == report.CauseOutside
	}
	for _, g := range grants {
		if !joins(g) {
			grouped = append(grouped, g)
			continue
		}
		path := g.Remedy.Values[0]
		top := path
		for top != "/" && narrow(policy.Parent(top)) {
			top = policy.Parent(top)
		}
		i, met := at[top]
		if !met {
			at[top], grouped = len(grouped), append(grouped, g)
			continue
		}
		first := &grouped[i]
		dir := first.Remedy.Values[0]
		for !policy.Within(path, dir) {
			dir = policy.Parent(dir)
		}
		first.Remedy, first.Targets = report.Allow(report.GrantWrite, dir), append(first.Targets, g.Targets...)
		if !fspath.MeansFolder(dir) {
			first.Remedy.Create = "folder"
		}
	}
	for i := range grouped {
		g := &grouped[i]
		slices.Sort(g.Targets)
		g.Fix, g.Targets = g.Remedy.String(), slices.Compact(g.Targets)
	}
	return grouped
}
