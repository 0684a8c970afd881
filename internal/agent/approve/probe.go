package approve

import (
	"errors"
	"fmt"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Probe is s.Describe, but its error is an *engine.UnavailableError only if the
// host is at fault, which is what lets a command fall back to running unconfined.
func Probe(s *sandbox.Project) (engine.Info, error) {
	info, err := s.Describe()
	return info, blameHost(s, err)
}

// blameHost checks an engine's refusal by trying again with no rules. A choice
// of engine can cause one too, and on macOS so can a project's own deny rules,
// by being too many for Seatbelt.
func blameHost(s *sandbox.Project, err error) error {
	if _, unavailable := errors.AsType[*engine.UnavailableError](err); !unavailable {
		return err
	}
	chosen := s.Policy.Engine
	bare := *s
	bare.Policy = &policy.Policy{Engine: policy.Engine{
		BwrapPath:   chosen.BwrapPath,
		AllowWeaker: policy.Setting[bool]{Value: chosen.AllowWeaker.Value || chosen.Name.Value == "landlock"},
	}}
	_, bareErr := bare.Describe()
	if _, unavailable := errors.AsType[*engine.UnavailableError](bareErr); unavailable {
		return err
	}
	return fmt.Errorf("%s\n  the cause is in the settings, not the host, so nothing runs unconfined instead", err.Error())
}
