package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/registry"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain/allow"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

func init() { commands = append(commands, newAllowCommand) }

func newAllowCommand() *cobra.Command {
	var create string
	cmd := &cobra.Command{
		Use:   "allow host|write|read|socket TARGET...",
		Short: "Remember a grant for this project",
		Long: `Remember a grant for the project in the working directory. It is kept in your
state folder, not in the project. A host takes effect in running sandboxes too.

A host is HOST or *.HOST, with an optional :PORT. @npm, @go and @pip stand for
the registry that your own tool is set to use. A path covers all below it, and
is never a pattern. A grant that another rule would defeat is refused.`,
		Example: `  deadbolt allow host github.com localhost:5432 @npm
  deadbolt allow write ~/.kube
  deadbolt allow socket "$SSH_AUTH_SOCK"`,
		ValidArgsFunction: completeGrant(),
		RunE:              func(cmd *cobra.Command, args []string) error { return storeGrants(cmd.Context(), args, create) },
	}
	cmd.Flags().StringVar(&create, "create", "", "with write: make a missing path now, as a `KIND`: file or folder")
	return cmd
}

func completeGrant(more ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) == 0:
			return append([]string{"host", "write", "read", "socket"}, more...), cobra.ShellCompDirectiveNoFileComp
		case args[0] == "host" || slices.Contains(more, args[0]):
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return nil, cobra.ShellCompDirectiveDefault
	}
}

// creator returns what makes a missing path. A run would make one too, but has
// only its name to tell a file from a folder.
func creator(kind allow.Kind, create string) (func(path string) error, error) {
	switch {
	case create == "":
		return nil, nil
	case kind == allow.Write && create == "folder":
		return func(path string) error { return os.Mkdir(path, 0o777) }, nil
	case kind == allow.Write && create == "file":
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

func storeGrants(ctx context.Context, args []string, create string) error {
	if len(args) < 2 {
		return errors.New("allow needs host, write, read or socket, and then what to allow")
	}
	makePath, err := creator(allow.Kind(args[0]), create)
	if err != nil {
		return err
	}
	s, err := findSiteToChange()
	if err != nil {
		return err
	}
	loaded, err := settings.Load(s, settings.Flags{})
	if err != nil {
		return err
	}
	grants, err := parseGrants(ctx, s, loaded, args)
	if err != nil {
		return err
	}
	if grants, err = allow.Add(s, loaded, grants, makePath); err != nil {
		return err
	}
	for _, g := range grants {
		fmt.Printf("allowed %s in %s\n", g, report.Escape(s.Project))
		if caution := g.Caution(s); caution != "" {
			fmt.Fprintln(os.Stderr, "deadbolt: "+report.Escape(caution))
		}
	}
	return nil
}

// parseGrants reads a kind and its targets. loaded may be nil.
func parseGrants(ctx context.Context, s project.Site, loaded *settings.Result, args []string) ([]allow.Grant, error) {
	kind := allow.Kind(args[0])
	var grants []allow.Grant
	for _, arg := range args[1:] {
		targets := []string{arg}
		if tool, ok := strings.CutPrefix(arg, "@"); ok && kind == allow.Host {
			var err error
			if targets, err = registryHosts(ctx, s, loaded, tool); err != nil {
				return nil, err
			}
		}
		for _, target := range targets {
			g, err := allow.Parse(s, kind, target)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(grants, g) {
				grants = append(grants, g)
			}
		}
	}
	return grants, nil
}

func registryHosts(ctx context.Context, s project.Site, loaded *settings.Result, tool string) (hosts []string, err error) {
	if loaded == nil {
		if loaded, err = settings.Load(s, settings.Flags{}); err != nil {
			return nil, err
		}
	}
	current, err := sandbox.New(s, loaded)
	if err != nil {
		return nil, err
	}
	sources, err := registry.Lookup(ctx, tool, s, bases(current.Policy.Files.AllowWrite)...)
	for _, source := range sources {
		fmt.Printf("%s uses %s\n", tool, report.Escape(source.URL))
		hosts = append(hosts, source.Rule.String())
	}
	return hosts, err
}

func bases(rules []policy.PathRule) []string {
	paths := make([]string, len(rules))
	for i, rule := range rules {
		paths[i] = rule.Base
	}
	return paths
}
