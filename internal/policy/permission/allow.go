package permission

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// allowing reports whether allow rules cover the whole script, and why or why not.
func (j judge) allowing(sandboxed bool) (rule policy.Entry, why string, ok bool) {
	s, rules := j.script, shellRules(j.Allow, false)
	if s.unparsed {
		return rule, "it cannot be parsed, so no allow rule applies", false
	}
	for _, r := range rules {
		namesWhole := r.pattern.exact() && r.pattern.matches(s.source)
		if r.specifier == "" || namesWhole {
			return r.Entry, "allowed by " + ruleName(r.Entry), true
		}
	}
	unedited := slices.IndexFunc(s.writes, func(file word) bool { return !sandboxed || !j.mayEdit(file) })
	switch {
	case s.obscure != "":
		return rule, "no allow rule covers " + brief(s.obscure), false
	case unedited >= 0:
		return rule, "no allow rule covers writing to " + brief(s.writes[unedited].source), false
	case s.reads != "" && !sandboxed:
		return rule, "no allow rule covers reading " + brief(s.reads), false
	case len(s.calls) == 0 && !sandboxed:
		return rule, "no allow rule covers it", false
	}
	// Outside the sandbox even `cat` can reach a credential, so it needs a rule.
	cover := coverage{rules: rules, readOnly: sandboxed}
	if c := cover.firstMissed(s.calls); c != nil {
		return rule, "no allow rule covers `" + brief(spell(c.withAssignments(), written)) + "`", false
	}
	switch {
	case cover.used != nil:
		return cover.used.Entry, "allowed by " + ruleName(cover.used.Entry), true
	case sandboxed && len(s.writes) > 0:
		return rule, "it writes only where edits are allowed", true
	case sandboxed:
		return rule, "it only reads", true
	}
	return rule, "no allow rule covers it", false
}

// mayEdit reports whether the rules about edits cover a redirection's target.
func (j judge) mayEdit(file word) bool {
	if j.DefaultMode.Value == "acceptEdits" || slices.ContainsFunc(j.Allow, func(e policy.Entry) bool { return e.Value == "Edit" }) {
		return true
	}
	if j.req.Editable == nil || !file.fixed() || strings.HasPrefix(file.text, "~") {
		return false
	}
	moves := slices.ContainsFunc(j.script.programs(), func(name string) bool { return listed(name, "cd pushd popd") })
	certain := !moves || strings.HasPrefix(file.text, "/")
	return certain && j.req.Editable(file.text)
}

func brief(s string) string {
	const limit = 80
	if runes := []rune(s); len(runes) > limit {
		return string(runes[:limit]) + "…"
	}
	return s
}

// coverage checks commands against allow rules or exclusions.
type coverage struct {
	rules    []rule
	readOnly bool  // commands that only read need no rule
	used     *rule // the first rule that matched
}

func (v *coverage) firstMissed(calls []*call) *call {
	for _, c := range calls {
		if !v.covers(c) {
			return c
		}
	}
	return nil
}

func (v *coverage) covers(c *call) bool {
	if len(c.assigns) > 0 && v.match(c, c.withAssignments()) {
		return true
	}
	for _, a := range c.assigns {
		harmless := harmlessVariable(a.name) && a.word.fixed()
		scratch := len(c.words) == 0 && scratchVariable(a.name)
		if !harmless && !scratch {
			return false
		}
	}
	switch {
	case len(c.words) == 0, v.match(c, c.words), v.readOnly && readOnly(c.words):
		return true
	}
	return c.transparent && v.firstMissed(c.runs) == nil
}

func (v *coverage) match(c *call, words []word) bool {
	asWritten, plain, exactOnly := spell(words, written), spell(words, unambiguous), needsExactRule(c)
	assigns := len(words) > len(c.words)
	for i, r := range v.rules {
		tooWide := exactOnly && !r.pattern.exact()
		swallowsAssignment := assigns && !namesAssignments(r, c)
		if tooWide || swallowsAssignment {
			continue
		}
		if r.pattern.matches(asWritten) || r.pattern.matches(plain) {
			if v.used == nil {
				v.used = &v.rules[i]
			}
			return true
		}
	}
	return false
}

func namesAssignments(r rule, c *call) bool {
	return !slices.ContainsFunc(c.assigns, func(a assignment) bool {
		return !strings.Contains(" "+r.specifier, " "+a.name+"=")
	})
}

// needsExactRule marks programs whose arguments can make them do anything,
// although a rule such as "find *" reads as harmless.
func needsExactRule(c *call) bool {
	if c.name() == "find" {
		return !findOnlyReads(c.words[1:])
	}
	return listed(c.name(), "watch setsid ionice flock")
}

// harmlessVariable lists variables that cannot change which code a program runs.
func harmlessVariable(name string) bool {
	return listed(name, `CI DEBUG NODE_ENV TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR
		LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME
		GOOS GOARCH CGO_ENABLED GO111MODULE RUST_BACKTRACE RUST_LOG PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE`)
}

// scratchVariable reports whether only the script itself would read the
// variable: not PATH, nor http_proxy, nor zsh's path.
func scratchVariable(name string) bool {
	return name == strings.ToLower(name) && !strings.Contains(name, "_") && !strings.HasSuffix(name, "path")
}

// exclusion reports whether excludedCommands covers the script. If it covers
// only some of it, the hint says what kept the script in the sandbox.
func (j judge) exclusion() (excluded bool, hint string) {
	if j.firstExclusion().Value == "" {
		return false, ""
	}
	s, cover := j.script, coverage{rules: exclusionRules(j.Excluded)}
	var obstacle string
	switch missed := cover.firstMissed(s.calls); {
	case s.unparsed:
		obstacle = "it cannot be parsed"
	case s.obscure != "":
		obstacle = "it uses " + brief(s.obscure)
	case s.indirect:
		obstacle = "it has a substitution or an inner shell"
	case s.assigns:
		obstacle = "it sets a variable"
	case len(s.writes) > 0 || s.reads != "":
		obstacle = "it redirects to or from a file"
	case slices.Contains(s.programs(), "nohup"):
		// A sandboxed command could have made that name a link to any file.
		obstacle = "nohup may write to nohup.out"
	case missed != nil:
		obstacle = "`" + brief(spell(missed.words, written)) + "` is not"
	default:
		return true, ""
	}
	return false, "this ran in the sandbox: `" + j.firstExclusion().Value + "` is in excludedCommands, but " +
		obstacle + "; run that command on its own"
}

// firstExclusion returns an entry of excludedCommands that matches some part.
func (j judge) firstExclusion() policy.Entry {
	cover := coverage{rules: exclusionRules(j.Excluded)}
	if len(cover.rules) > 0 {
		each(j.script.calls, func(c *call) { cover.match(c, c.words) })
	}
	if cover.used == nil {
		return policy.Entry{}
	}
	return cover.used.Entry
}
