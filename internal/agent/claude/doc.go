// Package claude runs Claude Code with both of deadbolt's layers.
//
// Its hook decides about each tool call. Its shell prefix confines every command,
// unless the hook has issued a ticket for that very one.
package claude
