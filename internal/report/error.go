package report

import "strings"

// ErrorText is how deadbolt prints an error with which it ends.
func ErrorText(err error) string {
	lines := strings.Split(strings.TrimRight(err.Error(), "\n"), "\n")
	for i, line := range lines {
		lines[i] = Escape(strings.ReplaceAll(line, "\t", "  "))
	}
	return "deadbolt: " + strings.Join(lines, "\n")
}
