package explain

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

const width = 100

// Text renders the status for a person.
func (s Status) Text() string {
	var b strings.Builder
	s.writeSummary(&b)
	s.writeBuiltIn(&b)
	s.writeRules(&b)
	if len(s.Warnings) > 0 {
		b.WriteString("\nWarnings\n  " + strings.Join(s.Warnings, "\n  ") + "\n")
	}
	return b.String()
}

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func (s Status) writeSummary(b *strings.Builder) {
	row := func(label, text string) { fmt.Fprintf(b, "%-10s%s\n", label, report.Escape(text)) }
	row("Project", s.Project)
	if s.Engine.Error != "" {
		row("Engine", "none, so no command can be sandboxed")
		for line := range strings.Lines(s.Engine.Error) {
			row("", strings.TrimSpace(line))
		}
	} else {
		row("Engine", s.Engine.Name+pick(s.Engine.Guard, ", with the guard", ""))
	}
	for i, weaker := range s.Engine.Weaker {
		row(pick(i == 0, "Weaker", ""), weaker)
	}
	row("Mode", s.Mode+pick(s.Mode == policy.ModeOff.String(), ": the gate does not sandbox commands", ""))
	escape := pick(s.EscapeHatch, "a command may ask to run outside the sandbox", "refused")
	if len(s.Excluded) > 0 {
		escape += pick(s.EscapeHatch, ", and", ", but") + " excludedCommands can run outside the sandbox: " + strings.Join(s.Excluded, ", ")
	}
	row("Escape", report.Shorten(escape))
	row("Hosts", "an unlisted host is "+pick(s.AsksAboutHosts, "asked about, or refused with nobody to ask", "refused"))
	row("Undo", s.Undo.summary())
	for _, weaker := range s.Undo.Weaker {
		row("", weaker)
	}
	if s.Held > 0 {
		row("Review", held.Counted(s.Held)+": deadbolt review")
	}
	row("Resources", s.Resources.summary())
	if s.Sessions != "" {
		row("Sessions", s.Sessions)
	}
	if len(s.Withheld) > 0 {
		row("Withheld", strings.Join(s.Withheld, " "))
	}
	if slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Status == settings.Untrusted }) {
		row("Trust", "some of the project's settings wait for: deadbolt trust")
	}
}

func (r Resources) summary() string {
	var bounds []string
	if r.MemoryBytes > 0 {
		bounds = append(bounds, report.Size(r.MemoryBytes)+" of memory")
	}
	if r.Processes > 0 {
		bounds = append(bounds, report.Count(r.Processes, "process", "processes"))
	}
	if bounds == nil {
		return "no limit on a command's memory or processes"
	}
	method := pick(r.Method == engine.ByCgroup, "held by a cgroup", "checked by polling, as there is no delegated cgroup")
	return "each command may use " + strings.Join(bounds, " and ") + ", " + method
}

func (u Undo) summary() string {
	if u.Method == "" {
		return "off: no command's changes are recorded"
	}
	text := fmt.Sprintf("changes are kept for %d day%s, up to %d MiB", u.MaxAgeDays, pick(u.MaxAgeDays == 1, "", "s"), u.MaxSizeMB)
	return text + pick(len(u.Weaker) > 0, "; without the guard they are found by a snapshot:", "")
}

func (s Status) writeRules(b *strings.Builder) {
	b.WriteString("\nSettings files, lowest scope first\n")
	if len(s.Files) == 0 {
		b.WriteString("  none\n")
	}
	for _, f := range s.Files {
		fmt.Fprintf(b, "  %-12s%s\n", f.Scope, report.Escape(f.Path))
	}
	if len(s.Rules) == 0 {
		return
	}
	b.WriteString("\nRules\n")
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	for _, r := range s.Rules {
		where := fmt.Sprintf("%s:%d", s.short(r.File), r.Line)
		if r.File == "" {
			where = "command line"
		} else if r.Scope == policy.ScopeRemembered.String() {
			where = fmt.Sprintf("remembered:%d", r.Line) // its long path is listed above
		}
		fmt.Fprintf(table, "  %s\t%s\t%s%s\n", where, report.Escape(report.Shorten(r.Key)), report.Shorten(r.Value), report.Shorten(r.remark()))
	}
	_ = table.Flush() // a strings.Builder cannot fail
}

func (r Rule) remark() string {
	var parts []string
	switch {
	case r.Status == settings.Ignored:
		parts = append(parts, "ignored: "+r.Note)
	case r.Status != settings.Applied:
		parts = append(parts, strings.TrimSpace(string(r.Status)+" "+r.Note))
	case r.Note != "":
		parts = append(parts, r.Note)
	}
	if r.MatchesNothing {
		parts = append(parts, "matches nothing now")
	}
	return pick(parts == nil, "", "  ["+strings.Join(parts, "; ")+"]")
}

func (s Status) writeBuiltIn(b *strings.Builder) {
	if s.Expand {
		b.WriteString("\nBuilt-in rules\n")
	} else {
		b.WriteString("\nBuilt-in rules (--all lists every path)\n")
	}
	rules, twins := s.withoutTwins()
	var rows []BuiltIn // without their paths
	items, seen := map[BuiltIn][]string{}, map[BuiltIn]bool{}
	for _, r := range rules {
		row, item := BuiltIn{Effect: r.Effect, Reason: r.Reason}, s.short(r.Path)
		if !s.Expand {
			row.Reason, item = "", s.brief(r)
		}
		if items[row] == nil {
			rows = append(rows, row)
		}
		if shown := (BuiltIn{row.Effect, item, row.Reason}); !seen[shown] {
			seen[shown], items[row] = true, append(items[row], item)
		}
	}
	for _, row := range rows {
		writeWrapped(b, fmt.Sprintf("  %-11s", row.Effect)+pick(s.Expand, " "+report.Escape(row.Reason)+":", ""), items[row])
	}
	if twins && s.Expand {
		fmt.Fprintf(b, "  Stores and names under ~ are also closed under %s, the account's home folder.\n", report.Escape(project.AccountHome()))
	}
}

// brief names a built-in rule by its path where ordinary work meets it, and
// otherwise by its kind.
func (s Status) brief(r BuiltIn) string {
	path := s.short(r.Path)
	switch {
	case r.Effect == "writable":
		return path + " (" + report.Escape(r.Reason) + ")"
	case r.Effect == "redacted", r.Effect == "layered", strings.HasPrefix(path, "./") && r.Reason != "a settings file":
		return path
	}
	return report.Escape(r.Reason)
}

// withoutTwins leaves out the rules that only repeat, under the account's home
// folder, one under $HOME.
func (s Status) withoutTwins() (rules []BuiltIn, twins bool) {
	account, all := project.AccountHome(), map[BuiltIn]bool{}
	for _, r := range s.BuiltIn {
		all[r] = true
	}
	rules = slices.DeleteFunc(slices.Clone(s.BuiltIn), func(r BuiltIn) bool {
		rest, ok := strings.CutPrefix(r.Path, account+"/")
		return ok && account != s.home && all[BuiltIn{r.Effect, s.home + "/" + rest, r.Reason}]
	})
	return rules, len(rules) < len(s.BuiltIn)
}

func writeWrapped(b *strings.Builder, line string, items []string) {
	const indent = 13
	for i, item := range items {
		if i > 0 && len(line)+1+len(item) >= width {
			b.WriteString(line + "\n")
			line = strings.Repeat(" ", indent)
		}
		line += " " + item + pick(i < len(items)-1, ",", "")
	}
	b.WriteString(line + "\n")
}

// short writes a path from the project or the home folder.
func (s Status) short(path string) string {
	switch {
	case path != s.Project && policy.Within(path, s.Project) && !policy.Within(s.home, s.Project):
		path = "." + path[len(s.Project):]
	case s.home != "/" && policy.Within(path, s.home):
		path = "~" + path[len(s.home):]
	}
	return report.Escape(path)
}
