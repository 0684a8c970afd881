package permission

import (
	"slices"
	"strings"
)

// ownUse says how a script uses those of deadbolt's commands that need its state.
type ownUse struct {
	name    string   // the subcommand; empty if none is used
	changes bool     // it may change what is allowed, or read a file of its choosing
	alone   bool     // it is the whole script, and its arguments are literal
	args    []string // when alone
}

func (j judge) ownUse() ownUse {
	var use ownUse
	s := j.script
	each(s.calls, func(c *call) {
		if !j.isOwn(c) || use.changes {
			return
		}
		use.name, use.changes = c.words[1].text, !onlyReports(c.words[1:])
	})
	if use.name == "" || !s.alone || s.assigns || s.indirect || s.obscure != "" || s.reads != "" || len(s.writes) > 0 {
		return use
	}
	c := s.calls[0]
	if !j.isOwn(c) || slices.ContainsFunc(c.words, func(w word) bool { return w.expands }) {
		return use
	}
	// A wildcard is taken literally, as in `deadbolt allow host *.example.com`.
	use.alone = true
	for _, w := range c.words[1:] {
		use.args = append(use.args, w.text)
	}
	return use
}

// isOwn leaves out other paths that end in "deadbolt": such a file is the
// project's, and runs in the sandbox like any other.
func (j judge) isOwn(c *call) bool {
	if j.req.Self == "" || len(c.words) < 2 {
		return false
	}
	isSelf := c.words[0].text == "deadbolt" || c.words[0].text == j.req.Self
	return isSelf && listed(c.words[1].text, "allow revoke trust mode status why log doctor ps stop history diff undo review")
}

// ListsReview reports whether these arguments, from "review" on, decide about nothing.
func ListsReview(args []string) bool {
	flags := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	return len(flags) == 1 && listed(flags[0], "--list --json -h --help")
}

// onlyReports accepts a few flags by name, because another, such as
// --settings, would make deadbolt read a file that the sandbox hides.
func onlyReports(args []word) bool {
	name := args[0].text
	if name == "review" {
		var texts []string
		for _, w := range args {
			texts = append(texts, w.text)
		}
		return ListsReview(texts)
	}
	if !listed(name, "status why log mode ps history diff") {
		return false
	}
	return !slices.ContainsFunc(args[1:], func(w word) bool {
		if strings.HasPrefix(w.text, "-") {
			return !listed(strings.TrimRight(w.text, "=0123456789"), "--json -a --all -n --lines -h --help --stat --since --no-pager --")
		}
		return w.expands || name == "mode"
	})
}
