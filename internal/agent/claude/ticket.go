package claude

import (
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
)

// The prefix is told neither which tool call it serves nor how a prompt was
// answered. So the hook puts a comment above a command that is to leave the
// sandbox, naming a ticket. Claude Code shows the comment in its prompt, skips
// it when it matches rules, and starts the command only if it may run.
//
// A ticket is good for one run of one text. The hook refuses a command that
// arrives with such a comment, so knowing a ticket's name is of no use.
const (
	labelStart  = "# deadbolt: OUTSIDE THE SANDBOX, "
	labelTicket = " (ticket "
)

// ticket lets one command run outside the sandbox.
type ticket struct {
	ToolUse string `json:"toolUse"`
	Command string `json:"command"` // as the user sees it, comment included
	Run     string `json:"run"`     // what runs in its place
	Route   string `json:"route"`
}

// original returns the command as the model wrote it.
func (t ticket) original() string {
	_, command, _ := strings.Cut(t.Command, "\n")
	return command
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

// issue stores a ticket and returns the command that redeems it.
func (f folder) issue(toolUse, command string, plan approve.Plan) (string, error) {
	id := rand.Text()
	labelled := labelStart + labelFor(plan.Route) + labelTicket + id + ")\n" + command
	t := ticket{ToolUse: toolUse, Command: labelled, Run: plan.Script, Route: plan.Route.String()}
	return labelled, writeJSON(f.path(ticketsDir, id), t)
}

// redeem takes a ticket. Of several callers, one at most succeeds.
func (f folder) redeem(id string) (ticket, error) {
	var t ticket
	if id == "" || strings.ContainsAny(id, "/.") {
		return t, errors.New("not a ticket")
	}
	if err := readJSON(f.path(ticketsDir, id), &t); err != nil {
		return t, err
	}
	return t, os.Remove(f.path(ticketsDir, id))
}

// withdraw takes the unused tickets for which match holds.
func (f folder) withdraw(match func(id string, t ticket) bool) ([]ticket, error) {
	entries, err := os.ReadDir(f.path(ticketsDir))
	var taken []ticket
	for _, entry := range entries {
		var t ticket
		path := f.path(ticketsDir, entry.Name())
		// One that cannot be read is being written or redeemed by another process.
		if readJSON(path, &t) == nil && match(entry.Name(), t) && os.Remove(path) == nil {
			taken = append(taken, t)
		}
	}
	return taken, err
}

// withdrawFor takes the tickets of tool calls that are over. This is tidying:
// one that stays cannot be used either.
func (f folder) withdrawFor(toolUses []string) {
	_, _ = f.withdraw(func(_ string, t ticket) bool { return slices.Contains(toolUses, t.ToolUse) })
}

// replays reports whether command poses as one that the hook has labelled, and
// withdraws any ticket that it names.
func (f folder) replays(command string) (bool, error) {
	named, err := f.withdraw(func(id string, _ ticket) bool { return strings.Contains(command, id) })
	return len(named) > 0 || strings.HasPrefix(strings.TrimSpace(command), labelStart), err
}
