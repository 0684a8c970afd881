package main

import (
	"cmp"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func init() { commands = append(commands, newManCommand) }

// cobra's own generator is not used, as it would link a Markdown and a YAML
// library, with their initialisers, into every run.
func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Short:  "Print the manual page",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), manPage(cmd.Root()))
			return err
		},
	}
}

const manTail = `.SH "EXIT STATUS"
That of the command, death by a signal included, or else:
.TP
.B 125
deadbolt itself failed, and nothing ran unconfined.
.TP
.B 126
The command was refused, or is not executable.
.TP
.B 127
The command was not found.
.SH FILES
.TP
.IR \(ti/.config/deadbolt/settings.json ", " \(ti/.claude/settings.json
The user's settings.
.TP
.IR .deadbolt/settings.json ", " .claude/settings.local.json ", " .claude/settings.json
The project's settings, which loosen the sandbox only once they are trusted.
.TP
.I \(ti/.local/state/deadbolt/
Remembered grants, trust and logs.
.SH "SEE ALSO"
The full manual is in
.IR /usr/share/doc/deadbolt/docs/ ,
or the
.I docs
folder of the archive.
`

type roff struct{ strings.Builder }

func manPage(root *cobra.Command) string {
	var page roff
	page.WriteString(`.TH DEADBOLT 1 "" "deadbolt ` + version() + `" "User Commands"` + "\n.nh\n.ad l\n")
	page.WriteString(".SH NAME\ndeadbolt \\- " + escapeRoff(root.Short) + "\n")
	page.WriteString(".SH SYNOPSIS\n.B deadbolt\n.I command\n.RI [ flags ]\n.RI [ arguments ]\n.SH DESCRIPTION\n")
	page.describe(root)
	page.WriteString(".SH COMMANDS\n")
	page.subcommands(root)
	return page.String() + manTail
}

func (page *roff) subcommands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		page.WriteString(`.SS "` + escapeRoff(cmd.UseLine()) + "\"\n")
		page.describe(cmd)
		if cmd.Name() != "completion" { // one long page for each shell
			page.subcommands(cmd)
		}
	}
}

func (page *roff) describe(cmd *cobra.Command) {
	page.paragraphs(cmp.Or(cmd.Long, cmd.Short))
	page.paragraphs(cmd.Example)
	cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		names := "--" + flag.Name
		if flag.Shorthand != "" {
			names = "-" + flag.Shorthand + ", " + names
		}
		value, usage := pflag.UnquoteUsage(flag)
		page.WriteString(".TP\n\\fB" + escapeRoff(names) + `\fR \fI` + escapeRoff(value) + "\\fR\n" + escapeRoff(usage) + "\n")
	})
}

// paragraphs fills prose, and keeps the lines of a paragraph that has indented ones.
func (page *roff) paragraphs(text string) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		switch paragraph = escapeRoff(strings.Trim(paragraph, "\n")); {
		case paragraph == "":
		case strings.Contains("\n"+paragraph, "\n "):
			page.WriteString(".PP\n.nf\n" + paragraph + "\n.fi\n")
		default:
			page.WriteString(".PP\n" + paragraph + "\n")
		}
	}
}

// escapeRoff keeps text from being read as requests, and commands fit to paste.
func escapeRoff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "…", "...").Replace(text)
	return strings.ReplaceAll("\n"+text, "\n.", "\n\\&.")[1:]
}
