package config

import (
	"maps"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/builtin"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

// Prepared is what has been laid out on the disk for one sandbox.
type Prepared struct {
	Tools        toolenv.Result
	Certificates string // the folder of those that commands are to trust, if any
}

// Final returns the policy that an engine with these abilities enforces. It
// reads the disk and changes nothing.
func (c *Config) Final(can policy.Abilities, prepared Prepared) *policy.Policy {
	p := *c.Policy
	p.Abilities, p.Files, p.Replaced = can, p.Files.Clip(), slices.Clip(p.Replaced)
	addPrepared(&p, prepared)
	if !can.ReplacesFiles {
		hideReplaced(&p)
	}
	if !can.ChecksReads {
		revealSockets(&p)
	}
	c.findMatches(&p)
	if can.HasLayers {
		p.Layers = c.layers(&p)
	}
	likeSRTOnMacOS := can.MacOS && p.SRT
	if can.Repositories != policy.RecognisesByContent && !likeSRTOnMacOS {
		protectDependentRepositories(&p)
	}
	if can.MacOS {
		builtin.ForMacOS(&p, c.Dirs.ID(), new(fspath.Resolver).Exists)
	}
	return &p
}

// Judge returns what answers for paths as a run would, on an engine with these
// abilities. It remembers what it has seen of the disk, so make one for each
// set of questions.
func (c *Config) Judge(can policy.Abilities) *policy.Judge {
	var tools toolenv.Result
	hide, replaced := toolenv.Hidden(c.Dirs, c.Policy)
	tools.Hide, tools.Replace = hide, map[string][]byte{}
	for _, path := range replaced {
		tools.Replace[path] = nil
	}
	return policy.NewJudge(c.Final(can, Prepared{Tools: tools}), policy.Disk{
		Resolve: new(fspath.Resolver).Resolve, Type: fspath.Type, FoldsCase: fspath.FoldsCase(c.Dirs.Project),
		Git: new(repo.Disk(c.Dirs.Home)),
	})
}

func addPrepared(p *policy.Policy, prepared Prepared) {
	p.Files.DenyRead = append(p.Files.DenyRead, prepared.Tools.Hide...)
	for _, path := range slices.Sorted(maps.Keys(prepared.Tools.Replace)) {
		p.Replaced = append(p.Replaced, policy.PathRule{
			Base: path, Role: policy.RoleCredential, Source: policy.Source{Key: "tool configuration with a secret"},
		})
	}
	if dir := prepared.Certificates; dir != "" {
		rule := policy.PathRule{Base: dir, Role: policy.RolePrivate, Source: policy.Source{Key: "trusted certificates"}}
		p.Files.AllowRead, p.Files.DenyWrite = append(p.Files.AllowRead, rule), append(p.Files.DenyWrite, rule)
	}
}

// hideReplaced hides the files that the engine cannot show without their secrets.
func hideReplaced(p *policy.Policy) {
	for _, rule := range p.Replaced {
		rule.Final = true
		p.Files.DenyRead = append(p.Files.DenyRead, rule)
	}
	p.Replaced = nil
}

// protectDependentRepositories names the work trees and submodules that exist
// now, for an engine that cannot recognise them as they are used.
func protectDependentRepositories(p *policy.Policy) {
	for _, root := range p.Files.Roots() {
		if fspath.MeansFolder(root) {
			p.Files.Protect = append(p.Files.Protect, repo.RulesBelow(root, p.Files.Git)...)
		}
	}
}
