package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxWarnings bounds what a faulty file adds to the output of every command.
const maxWarnings = 8

// merger applies changes in order and records what became of each.
type merger struct {
	result            *Result
	draft             *draft
	locks             locks
	trusted, declined map[state.Grant]bool
	inherited         map[state.Grant]bool // trusted in the main checkout

	scalars  map[string]int  // for each key, the rule that last set it
	warned   map[string]bool // one warning for each file and reason
	offered  map[*absoluteReading]bool
	warnings []string
	pending  []Rule // the untrusted grants that matter to this run
}

func (in inputs) merge(choices remembered) (*Result, error) {
	layers, err := choices.layers(in.dirs)
	if err != nil {
		return nil, err
	}
	layers = slices.Concat(in.layers, layers)
	slices.SortStableFunc(layers, func(a, b *layer) int { return cmp.Compare(a.scope, b.scope) })

	m := merger{
		result: &Result{inputs: in, choices: choices}, draft: newDraft(in.flags.SRT), locks: findLocks(layers, in.flags.SRT),
		trusted: grantSet(slices.Concat(choices.own().Trusted, choices.global().Trusted)), declined: grantSet(choices.own().Declined),
		inherited: grantSet(choices.inherited().Choices.Trusted),
		scalars:   map[string]int{}, warned: map[string]bool{}, offered: map[*absoluteReading]bool{},
	}
	for _, l := range layers {
		if l.path != "" && l.inline == "" {
			m.result.Files = append(m.result.Files, File{l.path, l.scope})
		}
		m.warnings = append(m.warnings, l.warnings...)
		for i := range l.changes {
			switch c := &l.changes[i]; {
			case l.borrowed && !m.lends(c):
			case c.fault != nil && m.matters(c):
				return nil, c.fault
			case c.absolute != nil:
				m.takeEither(c)
			default:
				m.take(c)
			}
		}
	}
	m.draft.finish(in.dirs.Project)
	m.draft.SettingsFiles = slices.Clone(in.obeyed)
	m.result.Policy, m.result.SafeDirectories = &m.draft.Policy, m.draft.safeDirectories
	m.result.Notices = m.notices()
	return m.result, nil
}

func (m *merger) take(c *change) {
	rule := c.rule()
	loosens := c.loosens != nil && c.loosens(m.draft)
	needsTrust := c.source.Scope == policy.ScopeProject || c.needsTrust
	if c.apply == nil {
		rule.Status = Ignored
	} else if why := m.locks.forbid(c, loosens); why != "" {
		rule.Status, rule.Note = Ignored, why
		m.warnOnce(c, why)
	} else if rule.Grant = loosens && needsTrust; rule.Grant && !m.trusts(rule) {
		rule.Status = Untrusted
		if m.matters(c) && !c.optional {
			m.pending = append(m.pending, rule)
			m.result.ask = m.result.ask || !m.declined[rule.identity()]
		}
	} else {
		c.apply(m.draft)
		m.supersede(c)
	}
	m.result.Rules = append(m.result.Rules, rule)
}

func (m *merger) supersede(c *change) {
	if !c.scalar {
		return
	}
	name := strings.TrimPrefix(c.source.Key, "--")
	if earlier, ok := m.scalars[name]; ok {
		rule := &m.result.Rules[earlier]
		rule.Status, rule.Note = Overridden, "by "+c.source.String()
	}
	m.scalars[name] = len(m.result.Rules)
}

func (m *merger) matters(c *change) bool {
	return !m.result.inputs.flags.SandboxOnly || c.topic < topicEnabled
}

func (m *merger) warnOnce(c *change, why string) {
	if id := c.source.File + "\x00" + why; !m.warned[id] && m.matters(c) {
		m.warned[id] = true
		m.warnings = append(m.warnings, report.Escape(located(c.source, c.value+" is ignored: "+why)))
	}
}

func (m *merger) notices() []string {
	notices := slices.Clone(m.warnings)
	if extra := len(notices) - maxWarnings; extra > 0 {
		notices = append(notices[:maxWarnings], fmt.Sprintf("%d more warnings about the settings; see: deadbolt status", extra))
	}
	m.result.Warnings = m.warnings
	if len(m.pending) == 0 {
		return notices
	}
	var files []string
	for _, rule := range m.pending {
		files = append(files, rule.Source.File)
	}
	grants := "1 grant"
	if len(m.pending) > 1 {
		grants = fmt.Sprintf("%d grants", len(m.pending))
	}
	return append(notices, fmt.Sprintf("not applying %s in %s until you review and accept with: deadbolt trust",
		grants, report.Escape(strings.Join(slices.Compact(files), " and "))))
}
