package settings

import (
	"fmt"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// List renders grants for the user to accept: one a line, under their files.
func List(grants []Rule) string {
	var b strings.Builder
	file := ""
	for _, g := range grants {
		if g.Source.File != file {
			file = g.Source.File
			fmt.Fprintf(&b, "  %s\n", report.Escape(file))
		}
		fmt.Fprintf(&b, "    line %d: %s %s\n", g.Source.Line, g.Source.Key, g.Value)
	}
	return b.String()
}
