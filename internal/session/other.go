//go:build !linux && !darwin

package session

import (
	"context"
	"errors"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// A system with no sandbox has no sessions. A command gets the engine's error.

var ErrNotRunning = errors.New("is not running")

type Named string

func (Named) Exec(ctx context.Context, s *sandbox.Project, c sandbox.Command) (sandbox.Process, error) {
	c.In = nil
	return s.Start(ctx, c)
}

func (n Named) Start(ctx context.Context, o sandbox.Options, c sandbox.Command) (sandbox.Process, error) {
	s, err := sandbox.Load(o)
	if err != nil {
		return nil, err
	}
	return n.Exec(ctx, s, c)
}

type Owner struct{ *sandbox.Lasting }

func Own(project.Dirs, string) *Owner             { return &Owner{sandbox.NewLasting()} }
func (*Owner) Info() Info                         { return Info{} }
func Describe(project.Dirs, string) (Info, error) { return Info{}, ErrNotRunning }
func Stop(project.Dirs, string) (Info, error)     { return Info{}, ErrNotRunning }
