package text

import (
	"fmt"
	"strings"
)

// Shorten cuts the middle out of text that is too long for a message. The start
// says what the message is about, and the end often says what to do.
func Shorten(s string) string {
	const kept = 300
	if len(s) <= 3*kept {
		return s
	}
	start, end := strings.ToValidUTF8(s[:kept], ""), strings.ToValidUTF8(s[len(s)-kept:], "")
	return fmt.Sprintf("%s… (%d more bytes) …%s", start, len(s)-len(start)-len(end), end)
}
