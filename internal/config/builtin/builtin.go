// Package builtin completes the user's rules with the built-in ones and
// resolves their links, which gives the policy that an engine enforces.
package builtin

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// builder collects the complete path rules.
type builder struct {
	dirs    project.Dirs
	policy  *policy.Policy
	homes   []string // $HOME, and the account's home folder if it differs
	paths   fspath.Resolver
	files   policy.Files
	mounts  []policy.Mount
	notices []string

	// needed lists the files and folders that were read to learn what to protect.
	needed []string

	grantLinks []policy.PathRule // for each link that a grant runs through
}

// Apply returns p with complete path rules, and what the user should be told
// about them.
func Apply(p *policy.Policy, s project.Dirs) (*policy.Policy, []string, error) {
	b := &builder{dirs: s, policy: p, homes: []string{s.Home}}
	if home := project.AccountHome(); home != "" && home != "/" {
		if home, _ = b.paths.Resolve(home); home != s.Home {
			b.homes = append(b.homes, home)
		}
	}
	self, err := fspath.Program()
	if err != nil {
		return nil, nil, fmt.Errorf("find the running program, to protect it: %w", err)
	}

	b.grantProject()
	sockets := b.addGrants()
	for _, r := range p.Files.DenyWrite {
		b.files.DenyWrite = append(b.files.DenyWrite, b.closed(r))
		if r.EveryRoot {
			b.denyInEveryRoot(r)
		}
	}
	for _, r := range p.Files.DenyRead {
		b.hide(r)
	}
	b.hideOwn()
	if !p.Credentials.NoPreset.Value && !p.SRT {
		b.hideStores()
	}
	b.revealGrantLinks()
	b.protectOwn(self)
	b.protectNames()
	if err := b.checkLocks(); err != nil {
		return nil, nil, err
	}
	if err := b.hideAliases(); err != nil {
		return nil, nil, err
	}

	complete := *p
	complete.Files, complete.Network.UnixSockets, complete.Mounts = b.files, sockets, b.mounts
	return &complete, b.notices, nil
}

// denyInEveryRoot repeats a pattern such as **/.env wherever commands can write,
// but for the private folders.
func (b *builder) denyInEveryRoot(r policy.PathRule) {
	covered := map[string]bool{b.files.DenyWrite[len(b.files.DenyWrite)-1].Base: true}
	for _, grant := range b.files.AllowWrite {
		if grant.Role != policy.RolePrivate && !covered[grant.Base] && !policy.Below(grant.Base, covered) {
			covered[grant.Base], r.Base = true, grant.Base
			if grant.Glob == "" && doublestar.MatchUnvalidated(r.Glob, filepath.Base(grant.Base)) {
				b.files.DenyWrite = append(b.files.DenyWrite, policy.PathRule{Base: grant.Base, Source: r.Source})
			}
			b.files.DenyWrite = append(b.files.DenyWrite, r)
		}
	}
}

// checkLocks fails if a mode that a command could have set has kept a link or a
// part of a repository from view.
func (b *builder) checkLocks() error {
	writable := policy.NewMatcher(policy.Files{AllowWrite: b.files.AllowWrite}, false)
	for i, path := range slices.Concat(b.needed, b.paths.Barred) {
		locked := fspath.Locked(path)
		if locked == "" {
			continue
		}
		if needed := i < len(b.needed); needed || writable.Granted(locked) {
			return fmt.Errorf("cannot tell what to protect while %s is unreadable; to unlock it: chmod u+rX %s",
				report.Escape(locked), report.Quote(locked))
		}
	}
	return nil
}

func builtIn(role policy.Role, path, key string) policy.PathRule {
	return policy.PathRule{Base: path, Role: role, Source: policy.Source{Key: key}}
}

// holdsHome reports whether dir is a home folder or above one.
func (b *builder) holdsHome(dir string) bool {
	return slices.ContainsFunc(b.homes, func(home string) bool { return policy.Within(home, dir) })
}

// grantProject makes the project, its git folder and the private folders writable.
func (b *builder) grantProject() {
	grant := func(role policy.Role, path, key string) {
		b.files.AllowWrite = append(b.files.AllowWrite, builtIn(role, path, key))
	}
	grant(policy.RolePrivate, b.dirs.Temp, "private temp folder")
	grant(policy.RolePrivate, b.dirs.Cache, "private cache folder")
	project := b.dirs.Project
	if b.policy.SRT {
		b.grantLikeSRT()
		return
	}
	if b.holdsHome(project) {
		b.notices = append(b.notices, report.Escape(project)+" is your home folder or above it, so it is read-only: start in a project folder")
		return
	}
	grant(policy.RoleProject, project, "project")

	r, ok := repo.Find(project)
	switch {
	case !ok || policy.Within(r.Common, project) || !r.Usable():
	case b.holdsHome(r.Top), b.holdsHome(strings.TrimSuffix(r.Common, "/.git")):
		// Whoever writes the index of a dotfiles repository writes ~/.bashrc
		// at the next checkout.
	case r.Doubt != nil:
		b.notices = append(b.notices, report.Escape(r.Doubt.Error())+
			", so it is read-only; if it is this project's: deadbolt allow write "+report.Quote(r.Common))
	default:
		grant(policy.RoleGitFolder, r.Common, "git folder")
	}
}
