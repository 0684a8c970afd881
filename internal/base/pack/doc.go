// Package pack is the file in which one command's changes are recorded: each
// change to a name, in order, with the content that it was about to destroy.
//
// A pack starts with a header of 32 bytes: the line "deadbolt pack 1", the size
// to which the file may grow, and what has been lost. Each record is a head of
// 80 bytes, one or two paths, padding, and the content. Numbers are little-endian.
// A record is written before its change is made, so a crash can leave a record
// of a change that never happened, but no change without a record.
package pack
