//go:build linux || darwin

package approve

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/deadbolt-sandbox/deadbolt/internal/explain/review"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// maxNames keeps a prompt short enough to be read. None is left out of it.
const maxNames = 4000

// pinReview turns an agent's `deadbolt review` into a command that accepts or drops what
// the prompt names, with the content that it has now. If nothing is held, it only lists.
func (p *Plan) pinReview(s *sandbox.Project) error {
	flags := pflag.NewFlagSet("review", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolP("yes", "y", false, "")
	drop, expect := flags.Bool("drop", false, ""), flags.String("expect", "", "")
	if err := flags.Parse(p.Own[1:]); err != nil {
		return err
	}
	r, err := review.Open(s, p.Dir, flags.Args())
	if err == nil {
		err = r.Expect(*expect)
	}
	if err != nil {
		return err
	}
	if len(r.Held) == 0 {
		p.Own = []string{"review", "--list"}
		return nil
	}
	names := strings.Join(r.Names(), "; ")
	if len(names) > maxNames {
		return fmt.Errorf("%d changes are too many to name in one prompt", len(r.Held))
	}
	verb, flag := "accepts", "--yes"
	if *drop {
		verb, flag = "drops", "--drop"
	}
	p.Reason = "`deadbolt review` " + verb + " these changes to protected files: " + names
	// Given IDs, it leaves the rest of the inbox for the user to read.
	p.Own = []string{"review", flag, "--expect=" + r.Digest()}
	for _, change := range r.Held {
		p.Own = append(p.Own, change.ID())
	}
	return nil
}

// decideReview completes the decision about a `deadbolt review` that does more than list.
func (p *Plan) decideReview(s *sandbox.Project, request permission.Request) {
	if err := p.pinReview(s); err != nil {
		p.Action, p.Reason = permission.Deny, "`deadbolt review`: "+err.Error()
		p.Fix = "see deadbolt review --list, and then run deadbolt review [--drop] PATH...; or ask the user to run deadbolt review in a terminal"
	} else if slices.Contains(p.Own, "--list") {
		request.Script = "deadbolt review --list"
		p.Decision = permission.Decide(s.Policy.Commands, request)
	}
}
