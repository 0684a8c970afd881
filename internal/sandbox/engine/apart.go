package engine

import "sync"

// Apart returns a Sandbox that gives each command a sandbox of its own from start, so
// that nothing lasts.
func Apart(start func(Spec) (Process, error)) Sandbox { return &apart{start: start} }

type apart struct {
	start   func(Spec) (Process, error)
	running sync.Map // of Process
}

func (a *apart) Exec(spec Spec) (Process, error) {
	p, err := a.start(spec)
	if err != nil {
		return nil, err
	}
	a.running.Store(p, nil)
	go func() {
		<-p.Gone()
		a.running.Delete(p)
	}()
	return p, nil
}

func (*apart) Update(Spec) error    { return nil }
func (*apart) Processes() []Running { return nil }

func (a *apart) Close() {
	for p := range a.running.Range {
		_ = p.(Process).Kill() // fails only if it has ended
	}
}
