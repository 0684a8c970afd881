// Package launch is what the launchers of all agents share.
//
// A launcher stays alive beside its agent. It owns one session, and serves one
// socket in a folder under deadbolt's state, which no command can read or write.
// The agent is pointed at links to this binary in that folder, as its shell and
// its hooks. Each is a thin client of the socket (see package client), so all
// decisions are made here, by the launcher's environment and not the agent's,
// which a project can change.
//
// The socket is no way out. What may run outside the sandbox is handed back to
// the caller, which runs it with its own rights. Only for a confined agent does
// the launcher run anything outside, and only what needs nobody's approval.
package launch
