package settings

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// A project has no say in the limits: either way it could cost the user work or disk.
func undoKeys() []key {
	count := func(field func(*draft) *policy.Setting[int]) readFunc {
		return func(r *reader, n *jsonc.Node) error {
			set(r, n, number(n), field, whenChanged)
			return nil
		}
	}
	return []key{{
		name: "undo.enabled", shape: boolean(), who: notProject,
		doc:  "False keeps no history of commands, so that nothing can be undone.",
		read: inverse(func(d *draft) *policy.Setting[bool] { return &d.Undo.Off }, whenTrue),
	}, {
		name: "undo.maxSizeMB", shape: integer(1, 1<<24), who: neverProject,
		doc:  "The size in MiB to which a project's history may grow; 4096 by default.",
		read: count(func(d *draft) *policy.Setting[int] { return &d.Undo.MaxSizeMB }),
	}, {
		name: "undo.maxAgeDays", shape: integer(1, 3650), who: neverProject,
		doc:  "How many days a command stays in the history; 14 by default.",
		read: count(func(d *draft) *policy.Setting[int] { return &d.Undo.MaxAgeDays }),
	}}
}
