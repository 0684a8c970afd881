// Package permission decides whether a shell command may start, and whether
// inside the sandbox. It does no I/O.
//
// Deny and ask rules are tried on every reading of the text, so they err
// towards matching. Allow rules and exclusions are tried only on syntax whose
// meaning is plain, so they err towards not matching.
package permission

import "github.com/deadbolt-sandbox/deadbolt/internal/policy"

// Request is one command that an agent wants to run.
type Request struct {
	Script     string
	Escape     bool // dangerouslyDisableSandbox
	Background bool // run_in_background

	// Unavailable says why this host has no working engine, if it has none.
	Unavailable string

	// Doubt is the caller's reason to ask about a command that allow rules
	// would let out of the sandbox.
	Doubt string

	// Editable reports whether an Edit(path) allow rule covers a file, which is
	// named as in the script. It may be nil.
	Editable func(name string) bool

	// Self is the absolute path of the deadbolt binary. Empty turns off the
	// handling of deadbolt's own commands.
	Self string
}

// Action is what happens to a command. The zero value refuses it.
type Action uint8

// The actions.
const (
	Deny Action = iota
	Ask
	Allow
)

func (a Action) String() string { return [...]string{"deny", "ask", "allow"}[a] }

// Route says where a command would run, and why there.
type Route uint8

// The routes. All but the first lead outside the sandbox.
const (
	RouteSandbox  Route = iota
	RouteExcluded       // excludedCommands covers all of it
	RouteNoEngine       // this host cannot make a sandbox
	RouteOff            // the mode is off
	RouteEscape         // dangerouslyDisableSandbox
	RouteOwn            // one of deadbolt's own commands, which need its state
)

func (r Route) String() string {
	return [...]string{"sandbox", "excluded", "no-engine", "off", "escape", "own"}[r]
}

// Decision is the answer to a Request. Its texts are safe to print.
type Decision struct {
	Action    Action
	Route     Route
	Sandboxed bool // Route is RouteSandbox

	Reason string       // one line; for an Ask it says where the command would run
	Fix    string       // how to avoid this prompt or refusal, if there is a way
	Hint   string       // worth printing if the command fails
	Rule   policy.Entry // the rule that decided, if one did

	// Default marks an Ask that is one only because no allow rule matched.
	Default bool

	// Own holds, for RouteOwn, deadbolt's arguments. A leading ~ is not expanded.
	Own []string

	// Programs holds, for RouteExcluded, the programs that would be started.
	Programs []string
}

// Routine reports whether an Ask is one only for want of an allow rule, and not because
// the command would leave a sandbox.
func (d Decision) Routine() bool { return d.Default && (d.Sandboxed || d.Route == RouteOff) }
