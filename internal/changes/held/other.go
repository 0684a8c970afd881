//go:build !linux && !darwin

package held

import "github.com/deadbolt-sandbox/deadbolt/internal/project"

// Count is zero, since no command runs here.
func Count(project.Dirs) int { return 0 }

// Counted has nothing to count.
func Counted(int) string { return "" }
