//go:build !linux

package sandbox

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Only Linux has the guard, without which no write can be held.
type (
	holder  struct{}
	waiting struct{}
)

func (*holder) attach(*engine.Spec) error { return nil }
func (*holder) expose()                   {}
func (*holder) close()                    {}

func (*holder) begin(*engine.Spec, Command, *history) (end func() waiting) {
	return func() waiting { return waiting{} }
}

func (waiting) tell(*report.Collector) {}
