// Command deadbolt runs shell commands in an operating-system sandbox.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn/early"
	_ "github.com/deadbolt-sandbox/deadbolt/internal/session/quick" // joins a running session at once
)

// commands holds the constructor of each command; its own file adds it.
var commands []func() *cobra.Command

// links maps the names under which the binary can be linked to what it then
// does. Each gets all of os.Args.
var links = map[string]func(args []string) error{}

func main() {
	// net/http logs stray bytes of a response, which would land on the command's stderr.
	log.SetOutput(io.Discard)
	var err error
	if link := links[filepath.Base(os.Args[0])]; link != nil {
		err = link(os.Args)
	} else {
		err = rootCommand(needed(os.Args[1:])).Execute()
	}
	early.Discard()
	exit(err)
}

// needed spares the commands that start most often the making of all the others.
func needed(args []string) []func() *cobra.Command {
	switch {
	case len(args) > 0 && args[0] == "run":
		return []func() *cobra.Command{newRunCommand}
	case len(args) > 0 && args[0] == "gate":
		return []func() *cobra.Command{newGateCommand}
	}
	return commands
}

func rootCommand(commands []func() *cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:   "deadbolt",
		Short: "Run shell commands in an operating-system sandbox",
		Long: `Deadbolt runs shell commands in an operating-system sandbox. A command writes
only in its project, cannot read credentials, and reaches only approved hosts.

The exit status is the command's own. 125 means that deadbolt failed, 126 that
the command was refused or is not executable, and 127 that it was not found.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}
