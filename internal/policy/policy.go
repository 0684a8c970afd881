// Package policy holds the resolved rules of a sandbox and answers whether a
// path or host may be used, and by which rule. It does no I/O. The sandbox's
// init process imports it, so it must stay free of slow initialisers.
package policy

// Policy is everything that the settings decide about one project. The zero
// value allows no write and no host, and has every protection on.
type Policy struct {
	Files       Files
	Network     Network
	Inspect     Inspect
	Env         Env
	Credentials Credentials
	Commands    Commands
	Engine      Engine
	MacOS       MacOS
	Undo        Undo
	Resources   Resources

	// Muted maps a command pattern ("*" for all) to the paths and hosts whose
	// denials are not reported for it.
	Muted map[string][]string

	// SettingsFiles lists every file or folder that a later run would obey,
	// whether or not it exists now. No command may change them.
	SettingsFiles []string

	// SRT selects the defaults of @anthropic-ai/sandbox-runtime in place of
	// deadbolt's: no implicit writable project, and its protected names.
	SRT bool

	// Replaced names the files that a command sees without their secrets.
	Replaced []PathRule

	// Mounts are the host's as the rules were completed, oldest first. Only Linux lists them.
	Mounts []Mount

	// The rest is set in a final policy, which is made for one engine.
	Abilities      Abilities
	Layers         []Layer
	Matches        []string   // what the patterns match now, where the engine needs to be told
	PartlySearched []PathRule // closing patterns that may have more matches than those
}

// Matcher applies p's rules about paths as its engine does.
func (p *Policy) Matcher() *Matcher { return NewMatcher(p.Files, p.Abilities.FoldsCase) }

// Grants returns a function that reports whether a grant covers a path, whatever
// else does. It ignores letter case, and so errs towards "a command can write it".
func (p *Policy) Grants() func(path string) bool {
	return NewMatcher(Files{AllowWrite: p.Files.AllowWrite}, true).Granted
}

// Env says which environment variables reach the command.
type Env struct {
	Pass     []Entry // passed although they look like credentials
	Withhold []Entry // withheld in addition to the well-known ones; beats Pass
}

// Engine holds the choices about how the sandbox is built.
type Engine struct {
	Name                 Setting[string] // empty picks one
	AllowWeaker          Setting[bool]   // the landlock engine may stand in where namespaces are forbidden
	NoGuard              Setting[bool]   // protect names by mounts alone
	NoLayers             Setting[bool]   // tools get the private cache folder in the place of layers
	PrivateTmp           Setting[bool]   // the private temp folder is also /tmp
	NestedUserNamespaces Setting[bool]
	BwrapPath            Setting[string]
	Devices              []Entry // absolute paths or globs under /dev
}

// MacOS holds the settings that only Seatbelt knows.
type MacOS struct {
	MachLookup      []Entry
	AppleEvents     Setting[bool]
	Trustd          Setting[bool] // enableWeakerNetworkIsolation
	NewRepositories Setting[bool]
	SystemVIPC      Setting[bool]
	NetworkOnly     Setting[bool] // limits: "network"

	// UserDirSuffix names the command's own folder inside each of the per-user
	// folders that confstr returns. It is set in a final policy.
	UserDirSuffix string
}

// MacOSClosesRepositories reports whether Seatbelt is to protect the hooks and
// config of every .git, new and nested ones too.
func (p *Policy) MacOSClosesRepositories() bool {
	return !p.SRT && !p.MacOS.NewRepositories.Value && !p.MacOS.NetworkOnly.Value
}

// Mount is a file system and its place.
type Mount struct{ Point, Type string }
