// Package claude runs Claude Code with both of deadbolt's layers.
//
// Launch writes a folder for the run under deadbolt's state, which no sandboxed
// command can read or write, and points Claude Code at two links to this binary
// there. Hook decides about each tool call. Shell is the shell prefix: it
// confines every command, unless Hook has issued a ticket for that very one.
// Both find the folder by their own name, and trust it over their environment,
// which a project's settings can change.
package claude
