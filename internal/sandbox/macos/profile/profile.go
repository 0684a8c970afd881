// Package profile compiles a policy to a Seatbelt profile that denies by default.
package profile

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

// Input is what one run's profile is made from.
type Input struct {
	Policy *policy.Policy // as Adapt returned it

	// Tag is unique to the run. It marks the run's denials in the system log,
	// and its processes: see Marks.
	Tag string

	ProxyPort uint16
	Self      string   // this binary, which is the first program inside
	Terminals []string // the terminals among the command's descriptors
	Outputs   []string // the files that its descriptors are open on for writing
}

// Marks returns two Mach service names, which nothing registers. A process
// that may look up the first but not the second runs under the tag's profile,
// since any other profile, or none, gives both the same answer.
func Marks(tag string) (allowed, denied string) { return tag + ".inside", tag + ".outside" }

// Compile returns the profile's text, or says which rule it cannot express.
func Compile(in Input) (string, error) {
	w := sbpl.NewWriter(in.Tag)
	writeProcesses(w, in.Policy.MacOS)
	writeServices(w, in.Policy.MacOS)
	files, err := parseFiles(in.Policy)
	if err != nil {
		return "", err
	}
	files.write(w)
	if in.Policy.MacOSClosesRepositories() {
		files.writeRepositories(w)
	}
	if err := writeDevices(w, in); err != nil {
		return "", err
	}
	if err := writeNetwork(w, in, files); err != nil {
		return "", err
	}

	w.Comment("What no setting changes")
	// The loader opens the root folder, and aborts if it cannot.
	w.Allow("file-read*", sbpl.Each("literal", "/", in.Self)...)
	// F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only
	// descriptor, and the default denial does not cover fcntl.
	w.Deny("system-fcntl", sbpl.Form("fcntl-command 80 110"))
	// TIOCSTI types into the terminal, for the user's shell to read.
	w.Deny("file-ioctl", sbpl.Form("ioctl-command #x80017472"))
	allowed, denied := Marks(in.Tag)
	w.Allow("mach-lookup", sbpl.Match("global-name", allowed))
	w.Deny("mach-lookup", sbpl.Match("global-name", denied))
	return w.Text()
}
