//go:build linux

// Package tcp serves the connect and listen calls of programs that know
// nothing of a proxy. It decides nothing and opens nothing: the sandbox's
// network has only loopback, and all that leaves it goes through the
// supervisor's proxy. A caller that races with it just fails to connect.
//
// # What a program can notice
//
// A non-blocking connect waits 5 ms for the real outcome, or 250 ms if the user
// is being asked. A refusal or failure that comes later arrives as a reset. So
// does one within a second of a good connection to the same host and port,
// because such bursts take a shorter way through init.
package tcp
