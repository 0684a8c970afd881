package hint

import "github.com/deadbolt-sandbox/deadbolt/internal/policy"

// Commands returns the words of each simple command in the line, and in the
// scripts that it runs.
func (c *Command) Commands(p *policy.Policy) [][]string { return c.gather(p).commands }
