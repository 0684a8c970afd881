package report

import "github.com/deadbolt-sandbox/deadbolt/internal/base/text"

// Escape is text.Escape, for those who word a report.
func Escape(s string) string { return text.Escape(s) }

// Quote is text.Quote.
func Quote(s string) string { return text.Quote(s) }

// Shorten is text.Shorten.
func Shorten(s string) string { return text.Shorten(s) }
