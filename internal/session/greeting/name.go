// Package greeting is how a caller finds a session, and shows that it may use it.
// Package quick imports it, so it must not import net.
package greeting

import "strings"

// NameVariable holds the name of the session in which a caller's commands run.
const NameVariable = "DEADBOLT_SESSION"

// LongestName is short enough for a socket's path.
const LongestName = 32

// IsName reports whether a session can have the name.
func IsName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	fits := name != "" && len(name) <= LongestName
	return fits && strings.Trim(name, letters+".-") == "" && strings.Contains(letters, name[:1])
}

// Died ends a sentence about a session whose owner has gone.
const Died = "died, and this command with it; the next command starts a new one"
