package settings

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// draft is a policy in the making, with the settings that shape it but have no
// field in it.
type draft struct {
	policy.Policy

	off, regular    policy.Setting[bool] // together, the mode
	noBypass        bool
	noFileRules     policy.Setting[bool]
	writeAnywhere   policy.Setting[bool]
	gitConfig       policy.Setting[bool]
	reasons         map[reasonID]string
	safeDirectories []string

	onlyManagedHosts, onlyManagedRead     policy.Setting[bool]
	onlyManagedExcluded, onlyManagedRules policy.Setting[bool]
}

// reasonID keeps a project from putting words into the user's denials.
type reasonID struct {
	host    string
	project bool
}

func newDraft(srt bool) *draft {
	d := &draft{reasons: map[reasonID]string{}}
	d.SRT = srt
	d.Credentials.NoPreset.Value = srt
	return d
}

// finish works out the fields that depend on several settings.
func (d *draft) finish(project string) {
	switch mode := &d.Commands.Mode; {
	case d.off.Value:
		*mode = policy.Setting[policy.Mode]{Value: policy.ModeOff, Source: d.off.Source}
	case d.regular.Value:
		*mode = policy.Setting[policy.Mode]{Value: policy.ModeRegular, Source: d.regular.Source}
	case d.off.Source.Scope > d.regular.Source.Scope:
		mode.Source = d.off.Source
	default:
		mode.Source = d.regular.Source
	}
	if d.noBypass && d.Commands.DefaultMode.Value == "bypassPermissions" {
		d.Commands.DefaultMode.Value = "default"
	}
	if d.onlyManagedHosts.Value {
		d.Network.Strict = d.onlyManagedHosts
	}
	for i := range d.Network.Deny {
		rule := &d.Network.Deny[i]
		if reason, ok := d.reasons[reasonID{rule.String(), false}]; ok {
			rule.Reason = reason
		} else if reason, ok := d.reasons[reasonID{rule.String(), true}]; ok && rule.Source.Scope == policy.ScopeProject {
			rule.Reason = reason
		}
	}
	d.finishFiles(project)
}

func (d *draft) finishFiles(project string) {
	for _, open := range [...]policy.Setting[bool]{d.noFileRules, d.writeAnywhere} {
		if open.Value {
			d.Files.AllowWrite = append(d.Files.AllowWrite, policy.PathRule{Base: "/", Source: open.Source})
		}
	}
	if d.noFileRules.Value {
		dropped := func(r policy.PathRule) bool {
			secret := r.Role == policy.RoleOwn || strings.HasPrefix(r.Source.Key, "credentials.")
			return !secret && r.Source.Scope != policy.ScopeProject && r.Source.Scope <= d.noFileRules.Source.Scope
		}
		d.Files.DenyRead = slices.DeleteFunc(d.Files.DenyRead, dropped)
		d.Files.DenyWrite = slices.DeleteFunc(d.Files.DenyWrite, dropped)
	}
	if d.gitConfig.Value {
		d.Files.Unprotect = append(d.Files.Unprotect,
			policy.PathRule{Base: filepath.Join(project, ".git/config"), Source: d.gitConfig.Source})
	}
	if d.SRT {
		d.liftLikeSRT()
	}
	d.seal()
}

// liftLikeSRT drops each denyRead entry that allowRead repeats, since for srt
// the grant wins such a tie.
func (d *draft) liftLikeSRT() {
	listed := map[string]bool{}
	for _, grant := range d.Files.AllowRead {
		listed[grant.String()] = listed[grant.String()] || grant.Source.Scope != policy.ScopeRemembered
	}
	d.Files.DenyRead = slices.DeleteFunc(d.Files.DenyRead, func(deny policy.PathRule) bool {
		return deny.Source.Key == "filesystem.denyRead" && listed[deny.String()]
	})
}

// sealed reports whether only an allowRead rule may reopen a denyRead rule,
// where otherwise a narrower allowWrite would too.
func (d *draft) sealed(deny policy.PathRule) bool { return deny.Final || d.onlyManagedRead.Value }

// seal makes each sealed denial final, unless an allowRead rule may lie inside.
func (d *draft) seal() {
	grants := map[string][]policy.PathRule{} // by the file that they are confined to, if any
	for _, grant := range d.Files.AllowRead {
		file := ""
		if grant.Role == policy.RoleException {
			file = grant.Source.File
		}
		grants[file] = append(grants[file], grant)
	}
	carves := map[string]func(string) bool{}
	for file, rules := range grants {
		carves[file] = reaches(rules)
	}
	for i := range d.Files.DenyRead {
		deny := &d.Files.DenyRead[i]
		carved := slices.ContainsFunc([]string{"", deny.Source.File}, func(file string) bool {
			return carves[file] != nil && carves[file](deny.Base)
		})
		intact := d.sealed(*deny) && !carved
		deny.Final = deny.Role == policy.RoleOwn || intact
	}
}

// reaches returns a test for whether one of grants may match at or below a path.
func reaches(grants []policy.PathRule) func(path string) bool {
	above, globs := map[string]bool{}, map[string]bool{}
	for _, grant := range grants {
		globs[grant.Base] = globs[grant.Base] || grant.Glob != ""
		for dir := grant.Base; !above[dir]; dir = policy.Parent(dir) {
			above[dir] = true
		}
	}
	return func(path string) bool { return above[path] || policy.Below(path, globs) }
}
