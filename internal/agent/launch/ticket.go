package launch

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
)

// An agent's shell is told neither which tool call it serves nor how a prompt was
// answered. So the hook puts a comment above a command that is to leave the
// sandbox, naming a ticket. The agent shows the comment in its prompt, and starts
// the command only if it may run.
//
// A ticket is good for one run of one text. The hook refuses a command that
// arrives with such a comment, so knowing a ticket's name is of no use.
const (
	LabelStart  = "# deadbolt: OUTSIDE THE SANDBOX, "
	labelInside = "# deadbolt: in the sandbox, " // for one that a rule asks about
	labelTicket = " (ticket "
)

// Ticket lets one command run outside the sandbox.
type Ticket struct {
	Command string // as the user sees it, comment included
	Plan    approve.Plan

	call string // the agent's name for the tool call
}

// Original returns the command as the model wrote it.
func (t Ticket) Original() string {
	_, command, _ := strings.Cut(t.Command, "\n")
	return command
}

// TicketID returns the ticket that a command's first line names, if any.
func TicketID(command string) (id string, found bool) {
	rest, found := strings.CutPrefix(command, LabelStart)
	if !found {
		rest, found = strings.CutPrefix(command, labelInside)
	}
	line, _, _ := strings.Cut(rest, "\n")
	_, id, _ = strings.Cut(line, labelTicket)
	return strings.TrimSuffix(id, ")"), found
}

func labelFor(route permission.Route) string {
	switch route {
	case permission.RouteEscape:
		return "with all your access"
	case permission.RouteExcluded:
		return "listed in excludedCommands"
	case permission.RouteNoEngine:
		return "which this host cannot make"
	case permission.RouteOwn:
		return "to reach its own settings"
	default:
		return "which is turned off"
	}
}

// Tickets holds those that are unused. It is safe for concurrent use.
type Tickets struct {
	mu   sync.Mutex
	byID map[string]Ticket
}

// Issue stores a ticket and returns the command that redeems it.
func (t *Tickets) Issue(call, command string, plan approve.Plan) string {
	id := rand.Text()
	label := LabelStart + labelFor(plan.Route)
	if plan.Sandboxed {
		label = labelInside + "once you approve"
	}
	labelled := label + labelTicket + id + ")\n" + command
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[string]Ticket{}
	}
	t.byID[id] = Ticket{Command: labelled, Plan: plan, call: call}
	return labelled
}

// Redeem takes a ticket. Of several callers, one at most succeeds.
func (t *Tickets) Redeem(id string) (Ticket, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ticket, ok := t.byID[id]
	delete(t.byID, id)
	return ticket, ok
}

// Withdraw takes the tickets of tool calls that are over. This is tidying: one
// that stays cannot be used either.
func (t *Tickets) Withdraw(calls ...string) {
	t.withdraw(func(_ string, ticket Ticket) bool { return slices.Contains(calls, ticket.call) })
}

// Replayed reports whether command poses as one that the hook has labelled, and
// withdraws any ticket that it names.
func (t *Tickets) Replayed(command string) bool {
	named := t.withdraw(func(id string, _ Ticket) bool { return strings.Contains(command, id) })
	_, labelled := TicketID(strings.TrimSpace(command))
	return named || labelled
}

func (t *Tickets) withdraw(match func(id string, ticket Ticket) bool) (found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := len(t.byID)
	maps.DeleteFunc(t.byID, match)
	return len(t.byID) < before
}

// The reasons for refusing a command with a label.
const (
	Replay  = "a ticket is good only for the call it was issued to: send the command without it"
	Spent   = "this command's ticket has been used or withdrawn: send the command again"
	Changed = "the command has changed since its ticket was issued: send it again"
)
