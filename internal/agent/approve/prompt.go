package approve

import (
	"context"
	"fmt"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Prompt words the question about a command. The command is shown whole and
// marked as such. What deadbolt says comes last, where a long command cannot
// push it off the screen.
func Prompt(script string, p Plan) string {
	var b strings.Builder
	switch p.Route {
	case permission.RouteEscape:
		b.WriteString("LEAVE THE SANDBOX? This command asks for full access to your computer:\n")
	case permission.RouteSandbox:
		b.WriteString("Run this command?\n")
	case permission.RouteOwn:
		b.WriteString("Run this deadbolt command?\n")
	default:
		b.WriteString("Run this command without the sandbox?\n")
	}
	lines := strings.Split(strings.TrimRight(script, "\n"), "\n")
	for _, line := range lines {
		b.WriteString("  | " + report.Escape(line) + "\n")
	}
	b.WriteString("  In " + report.Escape(p.Dir))
	const screenful = 800
	if len(lines) > 10 || len(script) > screenful {
		fmt.Fprintf(&b, "; the command has %d lines and %d bytes", len(lines), len(script))
	}
	b.WriteString(".\n  It " + p.Reason + ".")
	return b.String()
}

// askOnTerminal wants a whole "yes" for the escape hatch, so that the habit of
// typing y does not open it.
func askOnTerminal(ctx context.Context, script string, p Plan) (bool, error) {
	short, keys := p.Route != permission.RouteEscape, "y = this once"
	if !short {
		keys = "Type yes to run it unconfined this once"
	}
	t := terminal.Open()
	defer t.Close()
	line, err := t.Ask(ctx, nil, "deadbolt: "+Prompt(script, p)+"\n  "+keys+", anything else refuses: ")
	return line == "yes" || short && line == "y", err
}
