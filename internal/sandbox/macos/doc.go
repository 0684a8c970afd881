// Package macos is the engine for macOS.
//
//	supervisor ─┬─ sandbox-exec ▸ launcher ▸ command    one process, inside from the launcher on
//	            └─ watcher, log stream                  outside, in a group of their own
//
// Seatbelt lets a process signal only those that descend from the same sandbox-exec.
// So that a command in a session can stop the server of an earlier one, the launcher
// there becomes a keeper, from which all commands with the same profile descend:
//
//	keeper ─┬─ leader ── command
//	        └─ leader ── command
//
// All of these roles are this same binary. All that is particular to macOS is in a
// [system], so the rest also runs on Linux, where it is tested against fakes.
package macos
