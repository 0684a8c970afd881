// Package macos is the engine for macOS.
//
//	supervisor ─┬─ sandbox-exec ▸ launcher ▸ command    one process, inside from the launcher on
//	            └─ watcher, log stream                  outside, in a group of their own
//
// The launcher and the watcher are this same binary. All that is particular to
// macOS is in a [system], so the rest also runs on Linux, where it is tested
// against fakes.
package macos
