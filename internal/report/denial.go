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
	KindExec    Kind = "exec"
)

// Denial is one blocked action.
type Denial struct {
	Kind   Kind
	Target string // the path, host:port or "METHOD URL"; never a secret
	Rule   string // why, as a clause: "not an approved host"
	Source string // where the rule came from: "file:line", "built-in"
	Fix    string // the narrowest way to allow it; a command is ready to paste

	// Minor marks a denial that programs often shrug off. It is printed only
	// when the command fails.
	Minor bool
}

// Text renders the denial for a person or a model, with a final newline.
func (d Denial) Text() string {
	var b strings.Builder
	b.WriteString("deadbolt: blocked " + d.Kind.phrase() + " " + Escape(d.Target) + ": " + Escape(d.Rule))
	if d.Source != "" && d.Source != policy.ScopeBuiltIn.String() {
		b.WriteString(" (" + Escape(d.Source) + ")")
	}
	if d.Fix != "" {
		b.WriteString("\n  to allow it: " + Escape(d.Fix))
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
	case KindExec:
		return "running"
	default:
		return string(k)
	}
}
