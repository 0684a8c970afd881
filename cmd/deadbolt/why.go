package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, newWhyCommand) }

func newWhyCommand() *cobra.Command {
	var flags explainFlags
	cmd := &cobra.Command{
		Use:   "why PATH|HOST|URL|VARIABLE",
		Short: "Say whether a path, host or variable may be used, and by which rule",
		Example: `  deadbolt why ~/.aws/credentials
  deadbolt why registry.npmjs.org:443`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("why needs one path, host, URL or variable")
			}
			s, a, err := flags.load()
			if err != nil {
				return err
			}
			answers, err := a.Why(args[0])
			if err != nil {
				return err
			}
			for _, line := range s.Notices {
				fmt.Fprintln(os.Stderr, "deadbolt: "+line)
			}
			return flags.print(answers)
		},
	}
	flags.register(cmd)
	return cmd
}
