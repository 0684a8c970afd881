package permission

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// restricting returns the first deny or ask rule that matches any reading of
// any part. Rules about all of Bash count only with blanket set.
func (j judge) restricting(entries []policy.Entry, blanket bool) (policy.Entry, bool) {
	rules := shellRules(entries, true)
	if !blanket {
		rules = slices.DeleteFunc(rules, func(r rule) bool { return r.specifier == "" })
	}
	// Each match leaves only the rules before it to be tried.
	var first policy.Entry
	found := false
	try := func(matches func(rule) bool) {
		if i := slices.IndexFunc(rules, matches); i >= 0 {
			first, found, rules = rules[i].Entry, true, rules[:i]
		}
	}
	try(func(r rule) bool { return r.specifier == "" || r.matchesParameter(j.req) || j.script.matchesAcross(r) })
	j.script.eachReading(func(words []word) {
		if len(rules) > 0 {
			plain, asWritten := spell(words, unquoted), spell(words, written)
			try(func(r rule) bool { return r.pattern.matches(plain) || r.pattern.matches(asWritten) })
		}
	})
	return first, found
}

// matchesAcross tries a rule across commands only if it is one like "curl * | sh":
// "rm * -r*" is not about `rm a && ls -r`.
func (s *script) matchesAcross(r rule) bool {
	if !strings.ContainsAny(r.specifier, "|&;<>") {
		return false
	}
	return r.pattern.matches(s.source) || slices.ContainsFunc(s.statements, r.pattern.matchesStatement)
}

// suspected returns a deny or ask rule that a part might match once the shell
// has expanded it, so that allowing "git *" does not let `git $x` past a rule
// about "git push *".
func (j judge) suspected() (policy.Entry, bool) {
	rules := append(shellRules(j.Deny, true), shellRules(j.Ask, true)...)
	i := -1
	j.script.eachReading(func(words []word) {
		if prefix, uncertain := knownPrefix(words); uncertain && i < 0 {
			i = slices.IndexFunc(rules, func(r rule) bool { return r.pattern.couldMatch(prefix) })
		}
	})
	if i < 0 {
		return policy.Entry{}, false
	}
	return rules[i].Entry, true
}

// eachReading visits each way in which a rule's author might have spelt each part.
func (s *script) eachReading(visit func([]word)) {
	each(s.calls, func(c *call) {
		if len(c.assigns) > 0 {
			whole := c.withAssignments()
			for i := range c.assigns {
				whole[i] = literal(whole[i].source)
			}
			visit(whole)
		}
		if len(c.words) == 0 {
			return
		}
		visit(c.words)
		name, args := c.name(), c.words[1:]
		if name == "git" {
			args, _ = wrapper{valued: "-C -c --git-dir --work-tree --namespace --config-env"}.skip(args)
		}
		if name != c.words[0].text {
			visit(append([]word{literal(name)}, c.words[1:]...))
		}
		if len(args) < len(c.words)-1 {
			visit(append([]word{literal(name)}, args...))
		}
	})
}
