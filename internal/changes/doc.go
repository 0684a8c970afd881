// Package changes keeps the history of what commands did to a project's files,
// shows it, and takes it back.
//
// Each command has an entry, a pack with its changes (see package pack), and a
// second pack that says how it left each path. The guard writes the first as the
// changes happen. Without the guard it is written afterwards, by comparing the
// folders with a snapshot. Everything else works on the net effect of such packs.
package changes

// Command is what is known of a command before it starts.
type Command struct {
	Text  string // as it may be stored: without secrets
	Agent string // the agent or session that asked for it, if any

	// Guarded says that the guard will write the pack.
	Guarded bool

	// Notice gets lines for the user. It is called from any goroutine.
	Notice func(string)
}
