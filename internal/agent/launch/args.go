package launch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Reasons that several agents have for refusing an argument.
const (
	Elsewhere  = "the session would run elsewhere, without deadbolt"
	OtherPlace = "the project is the folder in which deadbolt starts: change to that folder first"
)

// options returns the arguments before "--".
func options(args []string) []string {
	if end := slices.Index(args, "--"); end >= 0 {
		return args[:end]
	}
	return args
}

// cutFlag parts "--name=value" or "-nvalue".
func cutFlag(arg string) (name, value string, attached bool) {
	if len(arg) > 2 && arg[0] == '-' && arg[1] != '-' {
		return arg[:2], strings.TrimPrefix(arg[2:], "="), true
	}
	return strings.Cut(arg, "=")
}

// AddOptions puts arguments after the user's own options.
func (l *Launch) AddOptions(args ...string) {
	l.Args = slices.Insert(slices.Clone(l.Args), len(options(l.Args)), args...)
}

// Has reports whether a flag is given, under any of its names.
func (l *Launch) Has(names ...string) bool {
	return slices.ContainsFunc(options(l.Args), func(arg string) bool {
		name, _, _ := cutFlag(arg)
		return slices.Contains(names, name)
	})
}

// Refuse fails if the agent's arguments have one of the flags or subcommands that
// reasons lists.
func (l *Launch) Refuse(reasons map[string]string) error {
	for _, arg := range options(l.Args) {
		name, _, _ := cutFlag(arg)
		if why := reasons[name]; why != "" && strings.HasPrefix(name, "-") {
			return fmt.Errorf("%s cannot be used here: %s", name, why)
		}
	}
	return RefuseSubcommands(l.Args, reasons)
}

// RefuseSubcommands fails if the subcommand may be one that reasons lists. Flags can come
// before it, and only the agent knows which of them take a value.
func RefuseSubcommands(args []string, reasons map[string]string) error {
	open := "" // the flag whose value the next word may be
	for _, arg := range options(args) {
		if strings.HasPrefix(arg, "-") {
			if open = arg; strings.Contains(arg, "=") {
				open = ""
			}
			continue
		}
		switch why := reasons[arg]; {
		case open == "" && why == "":
			return nil
		case open == "":
			return fmt.Errorf("%s cannot be used here: %s", arg, why)
		case why != "" && open != "--add-dir":
			return fmt.Errorf("%s cannot be used here: %s\n  if it is the value of %s, write --NAME=%[1]s", arg, why, report.Escape(open))
		}
		open = ""
	}
	return nil
}

// Values returns the value of each use of a flag, under any of its names.
func (l *Launch) Values(names ...string) []string {
	var values []string
	args := options(l.Args)
	for i, arg := range args {
		name, value, attached := cutFlag(arg)
		switch {
		case !slices.Contains(names, name):
		case attached:
			values = append(values, value)
		case i+1 < len(args):
			values = append(values, args[i+1])
		}
	}
	return values
}

// Subcommand reports whether the agent's first argument is one of names.
func (l *Launch) Subcommand(names ...string) bool {
	return len(l.Args) > 0 && slices.Contains(names, l.Args[0])
}

// Lists returns the values of a flag that takes any number of them.
func (l *Launch) Lists(name string) []string {
	var values []string
	taking := false
	for _, arg := range options(l.Args) {
		if !strings.HasPrefix(arg, "-") {
			if taking {
				values = append(values, arg)
			}
			continue
		}
		flag, value, attached := cutFlag(arg)
		if taking = flag == name; taking && attached {
			values = append(values, value)
		}
	}
	return values
}
