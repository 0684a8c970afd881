package deadbolt

import (
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// Denial is an action that the sandbox blocked. Target is chosen by the
// command, so print it through String.
type Denial struct {
	// Kind is "write", "read", "connect", "request", "socket", "listen" or
	// "exec". More may be added.
	Kind string `json:"kind"`

	Target string `json:"target"`        // a path, "host:port" or "METHOD URL"
	Rule   string `json:"rule"`          // why it was blocked
	Source string `json:"source"`        // where the rule came from, such as "file:line"
	Fix    string `json:"fix,omitempty"` // the narrowest way to allow it, if there is one
}

// String explains the denial in a line or two that are safe to print.
func (d Denial) String() string {
	text := report.Denial{Kind: report.Kind(d.Kind), Target: d.Target, Rule: d.Rule, Source: d.Source, Remedy: report.Advise(d.Fix)}.Text()
	return strings.TrimSuffix(text, "\n")
}

func publicDenial(d report.Denial) Denial {
	return Denial{Kind: string(d.Kind), Target: d.Target, Rule: d.Rule, Source: d.Source, Fix: d.Remedy.String()}
}

// Question asks whether a connection, or one request, may go ahead.
type Question struct {
	Host    string // "host:port"
	Request string // "METHOD URL" if a request rule asks; empty for a new host
	Reason  string // what that rule says
}

// Answer is the reply to a Question. The zero value refuses.
type Answer uint8

// The answers. For a request, both approvals cover that one request.
const (
	Refuse      Answer = iota
	AllowOnce          // until the command ends
	AllowAlways        // remembered for the project
)

// internal refuses for a value that is no answer.
func (a Answer) internal() sandbox.Answer {
	switch a {
	case AllowOnce:
		return sandbox.AllowOnce
	case AllowAlways:
		return sandbox.AllowAlways
	default:
		return sandbox.Refuse
	}
}
