//go:build linux

// Package unixsock lets the command use the Unix sockets that were made inside
// the sandbox and the listed ones of the host, and no others. Neither a
// read-only mount nor a network namespace stops a connection to a socket file.
//
// From Linux 7.1 Landlock refuses the host's sockets, and the broker only
// explains that and reaches the listed ones. Before, it has to make every
// connection itself: if it checked an address and let the call continue,
// another thread could change the address, or the descriptor, in between.
//
// # What a program can notice
//
// Where the broker connects, SO_PEERCRED shows process 1. Before Linux 7.1 it
// also makes every sendmsg once a Unix datagram socket exists, which is slower.
// A host's abstract datagram socket cannot be allowed.
package unixsock
