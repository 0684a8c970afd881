//go:build linux

package linux

import (
	"os"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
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
	if b.plan.Guard && spec.Drafts != nil {
		f, ended, err := spec.Drafts()
		if err != nil {
			return err
		}
		shared.add(protocol.Drafts, f)
		b.onEnd(ended)
	}
	return nil
}
