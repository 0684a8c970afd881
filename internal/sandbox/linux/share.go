//go:build linux

package linux

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/guard"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// sharedFiles are the descriptors that init gets with its plan.
type sharedFiles struct {
	names []protocol.Shared
	files []*os.File // closed once they have been sent
}

func (s *sharedFiles) add(name protocol.Shared, f *os.File) {
	s.names, s.files = append(s.names, name), append(s.files, f)
}

// share opens what a new sandbox's init needs of the host.
func (b *sandbox) share(spec *engine.Spec, shared *sharedFiles) error {
	if isTrial := len(spec.Args) == 0; b.plan.Guard && !isTrial {
		f, err := guard.OpenShared(sharedFolder(spec.Dirs))
		if err != nil {
			return fmt.Errorf("join the project's other runs: %w", err)
		}
		shared.add(protocol.Guards, f)
	}
	if b.plan.Guard && spec.Drafts != nil {
		f, ended, err := spec.Drafts(spec.Policy)
		if err != nil {
			return err
		}
		shared.add(protocol.Drafts, f)
		b.onEnd(ended)
	}
	return nil
}

// sharedFolder is hidden from every command. Containers and services often have a
// home folder that cannot be written.
func sharedFolder(s project.Dirs) string {
	if !state.MovedIntoProject(s, s.State, ".local/state/deadbolt") && os.MkdirAll(s.State, 0o700) == nil && fspath.Writable(s.State) {
		return s.State
	}
	return filepath.Dir(s.Temp)
}
