package policy

// Mode is how the gate treats a command that the sandbox can hold.
type Mode uint8

// The modes.
const (
	ModeAutoAllow Mode = iota // runs unasked, sandboxed
	ModeRegular               // the normal prompts, sandboxed
	ModeOff                   // the normal prompts, not sandboxed
)

func (m Mode) String() string { return [...]string{"auto-allow", "regular", "off"}[m] }

// Commands holds what the permission layer needs. Package permission
// interprets it.
type Commands struct {
	Mode Setting[Mode]

	// Allow, Ask and Deny are permission rules as written, for every tool:
	// "Bash(git push *)", "Read(./.env)".
	Allow, Ask, Deny []Entry

	// Editable holds the paths of the Edit(path) rules in Allow.
	Editable []PathRule

	Excluded          []Entry       // excludedCommands
	NoEscape          Setting[bool] // allowUnsandboxedCommands: false
	FailIfUnavailable Setting[bool]
	DefaultMode       Setting[string] // permissions.defaultMode
}

// AllowsEdit reports whether an Edit(path) rule in Allow covers a clean absolute path.
func (c *Commands) AllowsEdit(path string) bool {
	return newPathSet(c.Editable, false).covering(path) != nil
}
