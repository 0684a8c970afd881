//go:build linux

// Package seccomp turns a table of rules into a system call filter.
package seccomp

import "golang.org/x/sys/unix"

// Rule says what happens to a system call when all its conditions hold. The
// first rule that matches wins, and a call that matches none is allowed.
type Rule struct {
	Call   uintptr
	When   []Cond
	Action Action
	Why    string
}

// Action is a filter's answer.
type Action uint32

// The answers that carry no value.
const (
	Allow  Action = unix.SECCOMP_RET_ALLOW
	Notify Action = unix.SECCOMP_RET_USER_NOTIF
	kill   Action = unix.SECCOMP_RET_KILL_PROCESS
)

// Errno fails the call with err.
func Errno(err unix.Errno) Action { return unix.SECCOMP_RET_ERRNO | Action(err) }

// Cond tests 32 bits of an argument. Most calls ignore the upper half of an
// argument, so comparing all 64 bits would let a caller slip past.
type Cond struct {
	Arg    int
	Mask   uint32
	Value  uint32
	Negate bool
	High   bool // test the upper half, as for a pointer
}

// Equal holds when the argument is value.
func Equal(arg int, value uint32) Cond { return Masked(arg, ^uint32(0), value) }

// NotEqual holds when the argument is anything but value.
func NotEqual(arg int, value uint32) Cond {
	return Cond{Arg: arg, Mask: ^uint32(0), Value: value, Negate: true}
}

// Masked holds when the argument's bits under mask are value.
func Masked(arg int, mask, value uint32) Cond { return Cond{Arg: arg, Mask: mask, Value: value} }

// AnyBit holds when the argument has any of the bits.
func AnyBit(arg int, bits uint32) Cond { return Cond{Arg: arg, Mask: bits, Negate: true} }
