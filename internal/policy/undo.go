package policy

import (
	"cmp"
	"time"
)

// Undo holds the choices about recording what commands change.
type Undo struct {
	Off        Setting[bool]
	MaxSizeMB  Setting[int]
	MaxAgeDays Setting[int]
}

// MaxSize is the size in bytes to which a project's history may grow.
func (u Undo) MaxSize() int64 { return int64(cmp.Or(u.MaxSizeMB.Value, 4096)) << 20 }

// MaxAge is how long a command stays in the history.
func (u Undo) MaxAge() time.Duration {
	return time.Duration(cmp.Or(u.MaxAgeDays.Value, 14)) * 24 * time.Hour
}
