//go:build linux

// Package plan holds the list of steps that builds one sandbox. A plan is plain
// data: package planner makes it, and init carries it out.
package plan

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
)

// Engine says who makes the namespaces and mounts.
type Engine string

// The engines.
const (
	Namespaces   Engine = "namespaces" // init does
	Bubblewrap   Engine = "bubblewrap" // bwrap has, and init checks them
	LandlockOnly Engine = "landlock"   // nobody: there are none
)

// ProxyPort is where the proxy listens inside. It lies above the ephemeral
// range and away from the ports that development servers use.
const ProxyPort = 61080

// BasicDevices are in every sandbox.
var BasicDevices = [...]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// A sandbox's process IDs start at a multiple of PIDBlock. Some hosts have only FewPIDs.
const (
	PIDBlock = 1 << 12
	FewPIDs  = 1 << 15
)

// Plan is everything that init needs.
type Plan struct {
	Features
	Job      engine.Job // how the commands relate to the supervisor's terminal
	FirstPID int
	Tree     Tree
	Landlock Landlock

	HostProxyPort uint16 // on the host's loopback, where the sandbox has none of its own

	Home    string
	Files   policy.Files
	Network policy.Network
}

// Features says which mechanisms a run uses.
type Features struct {
	Engine               Engine
	ABI                  landlock.ABI
	Listener             bool // seccomp notification is to be had
	Guard                bool
	Gateway              bool // init serves connect and listen calls
	Layers               bool // overlays are to be had
	Trace                bool
	NestedUserNamespaces bool
	Lasting              bool // it runs any number of commands
	Kept                 bool // a keeper holds its namespaces, and has made its mounts
}

// Tree is the file system that the command sees: the host's, read-only, with a
// /dev and a /proc of its own, and then the mounts.
type Tree struct {
	Writable bool     // the host's tree is left writable
	Devices  []string // host devices that appear under the same path
	Console  string   // the terminal, which appears as /dev/console

	// ReadOnlyProc is set for root, who needs no capability to write sysctls
	// or to change the modes of /proc's files for the whole machine.
	ReadOnlyProc bool

	// Pins are folders that may not be renamed or removed. Each is mounted on
	// itself first and then covered by its writable root: the kernel refuses to
	// move a mount point even then, and renames across it keep working.
	Pins []string

	Mounts   []Mount // parents first
	Overlays []Overlay
}

// Overlay shows a folder of the host's and keeps the changes elsewhere. Only the parts
// of it that are Layered mounts can be reached.
type Overlay struct {
	Base string

	// These begin with a slash that stands for Base. What the host has at the Absent
	// paths never shows. Folders lead to them, parents first.
	Folders, Absent []string

	Upper, Work string
	Lowers      []string // the changes of other sandboxes, newest first
}

// OverlayError is a failure that a sandbox without layers would not have.
type OverlayError struct{ Err error }

func (e *OverlayError) Error() string { return "set up the layers: " + e.Err.Error() }
func (e *OverlayError) Unwrap() error { return e.Err }

// Kind is what a mount does to its path.
type Kind uint8

// The kinds of mount.
const (
	ReadOnly Kind = iota
	Writable
	Hidden   // an entry that nobody may open
	Replaced // a read-only file with other content
	Layered  // a writable part of the overlay whose base is Source
)

func (k Kind) String() string {
	return [...]string{"read-only", "writable", "hidden", "replaced", "layered"}[k]
}

// Type is the type of a mount point.
type Type uint8

// The types.
const (
	File Type = iota
	Folder
	Link
)

// Mount is one step in building the tree.
type Mount struct {
	Kind   Kind
	Path   string
	Type   Type
	Source string // the host path that a ReadOnly or Writable mount shows

	// Identity is that of Source, by which init checks bubblewrap's work.
	Identity Identity

	// Covered means that an earlier mount conceals Source.
	Covered bool

	// MakePoint means that Path lies directly in a private /tmp or /dev/shm,
	// where its mount point has to be made.
	MakePoint bool

	// Device makes a Hidden file look like one. Tools that search for a regular file,
	// as Vite does for .env, then pass over it.
	Device bool

	// Searchable makes each name in a Hidden folder missing rather than forbidden.
	Searchable bool

	Content []byte // of a Replaced file
	Stubs   []Stub // in a Hidden folder, parents first
}

// Identity tells files apart.
type Identity struct{ Device, Inode uint64 }

// Stub is an entry of a hidden folder that has something reopened below it. It
// is a mount point, leads to one, or makes a name answer "Permission denied"
// rather than "No such file".
type Stub struct {
	Path   string // relative to the hidden folder
	Type   Type
	Target string // of a link
	Search bool   // a folder that can be passed through
	Point  bool   // a mount goes on it
}

// Landlock lists the command's rights. They repeat what the mounts enforce, and
// hold where a mount does not: for inherited descriptors, and for a hidden
// file that the host replaces.
type Landlock struct {
	Native  []string // written directly
	Guarded []string // written through the guard, if it is on

	Overwritten []string // devices and the like, which are written but not made

	// Readable folders are granted whole. Each Split folder holds something
	// Excluded, so its other entries are granted one by one.
	Readable []string
	Split    []string
	Excluded []string

	// Uncached are the mount points below which a rule lasts only while its file is
	// open. A rule is tied to an inode, and 9p makes a new one at each look-up.
	Uncached []string
}
