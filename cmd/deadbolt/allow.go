package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain/allow"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func init() { commands = append(commands, newAllowCommand) }

func newAllowCommand() *cobra.Command {
	var create string
	var global bool
	cmd := &cobra.Command{
		Use:   "allow KIND [TARGET...]",
		Short: "Remember a grant for this project",
		Long: `Remember a grant for the project in the working directory. It is kept in your
state folder, not in the project. A grant that another rule would defeat is refused.

  host HOST...         HOST or *.HOST, with an optional :PORT. @npm, @go, @pip and
                       @cargo stand for the registry that your own tool is set to use.
  write PATH...        a path and all below it; never a pattern
  read PATH...         a hidden path, likewise
  socket PATH...       a Unix socket of the host
  env NAME...          a variable that is withheld as a credential
  tmp                  a writable /tmp that is the project's own (Linux)
  listen               the sandbox's ports appear on the host's loopback
  namespaces           user namespaces, as browsers' own sandboxes need (Linux)
  gpg                  GnuPG's agent and public keyring, to sign with
  setting KEY [VALUE]  another setting that a denial names

A grant to write is for the working directory alone. Any other is for the whole
repository, with its subfolders and linked work trees. host and listen take effect
in running sandboxes too, and the rest from the next command.`,
		Example: `  deadbolt allow host github.com localhost:5432 @npm
  deadbolt allow write ~/.kube
  deadbolt allow socket "$SSH_AUTH_SOCK"
  deadbolt allow --global listen`,
		ValidArgsFunction: completeGrant(),
		RunE:              func(_ *cobra.Command, args []string) error { return storeGrants(args, create, global) },
	}
	cmd.Flags().StringVar(&create, "create", "", "with write: make a missing path now, as a `KIND`: file or folder")
	cmd.Flags().BoolVar(&global, "global", false, "for every project")
	return cmd
}

func completeGrant(more ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) == 0:
			return append(allow.Kinds(), more...), cobra.ShellCompDirectiveNoFileComp
		case len(args) == 1 && args[0] == string(report.GrantSetting):
			return allow.Settings(), cobra.ShellCompDirectiveNoFileComp
		case slices.Contains([]report.GrantKind{report.GrantWrite, report.GrantRead, report.GrantSocket, report.GrantSetting}, report.GrantKind(args[0])):
			return nil, cobra.ShellCompDirectiveDefault
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

// creator returns what makes a missing path. A run would make one too, but has
// only its name to tell a file from a folder.
func creator(kind report.GrantKind, create string) (func(path string) error, error) {
	switch {
	case create == "":
		return nil, nil
	case kind == report.GrantWrite && create == "folder":
		return func(path string) error { return os.Mkdir(path, 0o777) }, nil
	case kind == report.GrantWrite && create == "file":
		return func(path string) error {
			f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if err != nil {
				return err
			}
			return f.Close()
		}, nil
	}
	return nil, errors.New("--create goes with write, and takes file or folder")
}

func storeGrants(args []string, create string, global bool) error {
	s, err := findDirsToChange()
	if err != nil {
		return err
	}
	return storeGrantsFor(s, args, create, global)
}

func storeGrantsFor(s project.Dirs, args []string, create string, global bool) error {
	loaded, err := settings.Load(s, settings.Flags{})
	if err != nil {
		return err
	}
	grants, err := allow.Parser{Dirs: s, Settings: loaded, Out: os.Stdout}.Parse(args)
	if err != nil {
		return err
	}
	makePath, err := creator(report.GrantKind(args[0]), create)
	if err != nil {
		return err
	}
	stored, err := allow.Add(s, loaded, grants, allow.Options{Global: global, Create: makePath})
	if err != nil {
		return err
	}
	var cautions []string
	for _, g := range stored {
		fmt.Printf("allowed %s in %s\n", g, g.In)
		if caution := g.Caution(s); caution != "" && !slices.Contains(cautions, caution) {
			cautions = append(cautions, caution)
			fmt.Fprintln(os.Stderr, "deadbolt: "+report.Escape(caution))
		}
	}
	return nil
}
