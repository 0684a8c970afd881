package policy

// Abilities says how an engine enforces rules about paths. The zero value has
// mounts alone: a rule holds only at the paths that are known at the start.
type Abilities struct {
	// ChecksWrites and ChecksReads mean that each access is judged by its path as
	// it happens, so that a pattern also covers the matches made later.
	ChecksWrites, ChecksReads bool

	Repositories Recognition

	ReplacesFiles bool // it can show other content at a file's path
	HasLayers     bool // it can keep the changes to a folder private
	FoldsCase     bool // its rules ignore letter case, whatever the disk does
	MacOS         bool // the settings in Policy.MacOS apply
}

// Recognition is how an engine knows a git folder that no rule names.
type Recognition uint8

// The ways.
const (
	RecognisesNone      Recognition = iota
	RecognisesByName                // it is called .git, or lies in one that is
	RecognisesByContent             // it holds a HEAD, as a bare repository does
)

// Guarded is a Linux sandbox with mounts and the guard. No engine protects more
// names, so it is also what to assume for a tool that works outside the sandbox.
func Guarded() Abilities {
	return Abilities{ChecksWrites: true, Repositories: RecognisesByContent, ReplacesFiles: true}
}

// Seatbelt is the macOS sandbox.
func Seatbelt() Abilities {
	return Abilities{ChecksWrites: true, ChecksReads: true, Repositories: RecognisesByName, FoldsCase: true, MacOS: true}
}
