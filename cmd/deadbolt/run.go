package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
)

func init() { commands = append(commands, newRunCommand) }

func newRunCommand() *cobra.Command {
	var flags runFlags
	var script string
	cmd := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run a command in the sandbox",
		Long: `Run a command in the sandbox, whatever the mode. The working directory is the
project. Flags end at the command, whose arguments are passed as they are.`,
		Example: `  deadbolt run npm test
  deadbolt run --allow-host example.com -c 'curl -s https://example.com | wc -c'`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("command") {
				args = append(shell.Script(script), args...)
			}
			if len(args) == 0 {
				return errors.New("run needs a command, or -c and a script")
			}
			c := deadbolt.Command(cmd.Context(), args[0], args[1:]...)
			finish, err := flags.attach(c)
			if err != nil {
				return err
			}
			return finish(c.Run())
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVarP(&script, "command", "c", "", "run `SCRIPT` with bash, or with sh where there is no bash")
	return cmd
}
