// Package report explains denials: as text, as JSON lines and in the log. The
// sandbox's init process imports it, so it must stay free of slow initialisers.
package report

import (
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Kind is the sort of action that was blocked.
type Kind string

// The kinds. Their values appear in reports and in the log.
const (
	KindWrite   Kind = "write"
	KindRead    Kind = "read"
	KindConnect Kind = "connect" // a host, address or port
	KindRequest Kind = "request" // one HTTP request to an approved host
	KindSocket  Kind = "socket"  // a Unix socket
	KindListen  Kind = "listen"
	KindEnv     Kind = "env" // an environment variable
	KindExec    Kind = "exec"
	KindSignal  Kind = "signal" // to a process outside
)

// Cause is the sort of reason for a denial.
type Cause string

// The causes. Their values appear in the log.
const (
	CauseOutside     Cause = "outside"     // not in a writable folder
	CauseUnlisted    Cause = "unlisted"    // a host, port, socket, device or request that nothing allows
	CauseProtected   Cause = "protected"   // a name that programs outside the sandbox obey
	CauseHeld        Cause = "held"        // the same, where the write waits for the user's review
	CauseCredential  Cause = "credential"  // a credential store or variable
	CauseOwn         Cause = "own"         // deadbolt's own files
	CauseRule        Cause = "rule"        // a deny or ask rule in the settings
	CauseWayOut      Cause = "way-out"     // it would act outside the sandbox
	CauseUnsupported Cause = "unsupported" // it cannot be checked or carried
)

// Denial is one blocked action. It is plain data, and survives any encoding.
type Denial struct {
	Kind   Kind
	Cause  Cause
	Target string // the path, host:port or "METHOD URL"; never a secret
	Rule   string // why, as a clause: "not an approved host"
	Source string // where the rule came from: "file:line", "built-in"
	Remedy Remedy

	// Narrower, unless zero, is a grant of Target alone. It serves this call, but not a
	// program that makes a temp or lock file this way and then renames it.
	Narrower Remedy

	// Minor marks a denial that programs often shrug off. It is printed only
	// when the command fails.
	Minor bool

	// InCheckout marks a write that git tried while it was changing a work tree.
	InCheckout bool
}

// Key is equal for denials that are repeats of each other.
type Key struct {
	kind                         Kind
	target, rule, source, remedy string
}

// Key identifies d in a map.
func (d Denial) Key() Key { return Key{d.Kind, d.Target, d.Rule, d.Source, d.Remedy.String()} }

// HeldRemedy is the last line of any text about held changes.
const HeldRemedy = "  to accept or drop: deadbolt review\n"

// Text renders the denial for a person or a model, with a final newline.
func (d Denial) Text() string {
	if d.Cause == CauseHeld {
		return "deadbolt: the change to " + Escape(d.Target) + " waits for the user's review\n" + HeldRemedy
	}
	var b strings.Builder
	b.WriteString("deadbolt: blocked " + d.Kind.phrase() + " " + Escape(d.Target) + ": " + Escape(d.Rule))
	if d.Source != "" && d.Source != policy.ScopeBuiltIn.String() {
		b.WriteString(" (" + Escape(d.Source) + ")")
	}
	if !d.Remedy.IsZero() {
		b.WriteString("\n  to allow it: " + Escape(d.Remedy.String()))
	}
	return b.String() + "\n"
}

func (k Kind) phrase() string {
	switch k {
	case KindWrite:
		return "write to"
	case KindRead:
		return "read of"
	case KindConnect:
		return "connection to"
	case KindSocket:
		return "connection to socket"
	case KindListen:
		return "listening on"
	case KindEnv:
		return "the variable"
	case KindSignal:
		return "signal to process"
	case KindExec:
		return "running"
	default:
		return string(k)
	}
}
