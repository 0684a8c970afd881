//go:build !linux && !darwin

package changes

import (
	"os"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Recording records nothing, since no command runs on this system.
type Recording struct{}

// Begin returns nil.
func Begin(project.Dirs, *policy.Policy, Command) *Recording { return nil }

// Number returns zero.
func (*Recording) Number() int { return 0 }

// Journal returns nil.
func (*Recording) Journal() *os.File { return nil }

// Denied does nothing.
func (*Recording) Denied(bool) {}

// Settle does nothing.
func (*Recording) Settle(engine.Exit, bool) {}

// Discard does nothing.
func (*Recording) Discard() {}

// Close does nothing.
func (*Recording) Close() {}

// Measure finds no history.
func Measure(project.Dirs, bool) []Usage { return nil }

// Clear does nothing.
func Clear(Usage) error { return nil }

// Store holds nothing.
type Store struct{}

// Open returns nil.
func Open(project.Dirs, *policy.Policy) *Store { return nil }

// UndoTitle returns "".
func (*Store) UndoTitle(Selection) string { return "" }

// ToolEdit holds nothing.
type ToolEdit struct{}

// PrepareToolEdit returns nil.
func PrepareToolEdit(project.Dirs, *policy.Policy, string) *ToolEdit { return nil }

// Record does nothing.
func (*ToolEdit) Record(Command) {}
