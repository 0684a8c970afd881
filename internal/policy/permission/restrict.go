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
	if len(rules) == 0 {
		return policy.Entry{}, false
	}
	var texts []string
	for _, words := range j.script.readings() {
		texts = append(texts, spell(words, unquoted), spell(words, written))
	}
	for _, r := range rules {
		if r.specifier == "" && !blanket {
			continue
		}
		if r.specifier == "" || r.matchesParameter(j.req) || slices.ContainsFunc(texts, r.pattern.matches) {
			return r.Entry, true
		}
		// Only a rule such as "curl * | sh" is tried across commands: "rm * -r*"
		// is not about `rm a && ls -r`.
		if strings.ContainsAny(r.specifier, "|&;<>") &&
			(r.pattern.matches(j.script.source) || slices.ContainsFunc(j.script.statements, r.pattern.matches)) {
			return r.Entry, true
		}
	}
	return policy.Entry{}, false
}

// suspected returns a deny or ask rule that a part might match once the shell
// has expanded it, so that allowing "git *" does not let `git $x` past a rule
// about "git push *".
func (j judge) suspected() (policy.Entry, bool) {
	rules := append(shellRules(j.Deny, true), shellRules(j.Ask, true)...)
	for _, words := range j.script.readings() {
		prefix, uncertain := knownPrefix(words)
		for _, r := range rules {
			if uncertain && r.pattern.couldMatch(prefix) {
				return r.Entry, true
			}
		}
	}
	return policy.Entry{}, false
}

// readings lists each way in which a rule's author might have spelt each part.
func (s *script) readings() [][]word {
	var readings [][]word
	each(s.calls, func(c *call) {
		if len(c.assigns) > 0 {
			whole := c.withAssignments()
			for i := range c.assigns {
				whole[i] = literal(whole[i].source)
			}
			readings = append(readings, whole)
		}
		if len(c.words) == 0 {
			return
		}
		readings = append(readings, c.words)
		name, args := c.name(), c.words[1:]
		if name == "git" {
			args, _ = wrapper{valued: "-C -c --git-dir --work-tree --namespace --config-env"}.skip(args)
		}
		if name != c.words[0].text {
			readings = append(readings, append([]word{literal(name)}, c.words[1:]...))
		}
		if len(args) < len(c.words)-1 {
			readings = append(readings, append([]word{literal(name)}, args...))
		}
	})
	return readings
}
