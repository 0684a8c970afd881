package sandbox

import (
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// memos spare a session's command the work that an earlier one has done, if nothing
// that went into it has changed. The zero value keeps nothing.
type memos struct {
	configs *fspath.Memo[config.Options, *config.Config]
	tools   *fspath.Memo[toolsInput, toolenv.Result]
	finals  *fspath.Memo[finalInput, *policy.Policy]
	caches  *fspath.Memo[cachesInput, toolenv.Result]
}

type toolsInput struct {
	dirs   project.Dirs
	policy *policy.Policy
}

type finalInput struct {
	toolsInput
	can      policy.Abilities
	prepared config.Prepared
}

type cachesInput struct {
	toolsInput
	needs toolenv.Needs
}

func newMemos() memos {
	return memos{
		new(fspath.Memo[config.Options, *config.Config]), new(fspath.Memo[toolsInput, toolenv.Result]),
		new(fspath.Memo[finalInput, *policy.Policy]), new(fspath.Memo[cachesInput, toolenv.Result]),
	}
}

func (m memos) config(o config.Options) (*config.Config, error) {
	if saysAll := filepath.IsAbs(o.Project) && o.Env != nil && o.Review == nil && o.Earlier == nil; !saysAll {
		return config.Load(o)
	}
	return m.configs.Get(o, func() (*config.Config, error) { return config.Load(o) })
}

func (m memos) prepareTools(dirs project.Dirs, p *policy.Policy) (toolenv.Result, error) {
	return m.tools.Get(toolsInput{dirs, p}, func() (toolenv.Result, error) { return toolenv.Prepare(dirs, p) })
}

func (m memos) final(c *config.Config, can policy.Abilities, prepared config.Prepared) *policy.Policy {
	input := finalInput{toolsInput{c.Dirs, c.Policy}, can, prepared}
	p, _ := m.finals.Get(input, func() (*policy.Policy, error) { return c.Final(can, prepared), nil }) // it cannot fail
	return p
}

func (m memos) findCaches(dirs project.Dirs, final *policy.Policy, needs toolenv.Needs) (toolenv.Result, error) {
	return m.caches.Get(cachesInput{toolsInput{dirs, final}, needs}, func() (toolenv.Result, error) { return toolenv.Caches(dirs, final, needs) })
}
