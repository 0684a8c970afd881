//go:build linux || darwin

package changes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxListed is how many lines a list of paths has on the screen.
const maxListed = 40

// String returns the counts of files in words.
func (n Counts) String() string {
	var parts []string
	for i, count := range [...]int{n.Added, n.Changed, n.Removed} {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", [...]string{"added", "changed", "removed"}[i]))
		}
	}
	if parts == nil && n.Folders > 0 {
		return plural(n.Folders, "folder")
	}
	return strings.Join(parts, ", ")
}

// title names commands in a line.
func title(entries []*entry) string {
	first, last := entries[0], entries[len(entries)-1]
	if len(entries) == 1 || len(last.Continues) == len(entries)-1 {
		return fmt.Sprintf("command %d: %s", last.Number, report.Escape(last.Command))
	}
	return fmt.Sprintf("commands %d to %d", first.Number, last.Number)
}

// Acts reports whether the undo has anything to do.
func (u *Undo) Acts() bool {
	return slices.ContainsFunc(u.changes, func(c *change) bool { return c.action.acts() })
}

// Leaves reports whether something is not restored.
func (u *Undo) Leaves() bool {
	return slices.ContainsFunc(u.changes, func(c *change) bool { return c.action == leave }) ||
		slices.ContainsFunc(u.targets, func(e *entry) bool { return e.cut })
}

// Title names the commands that are taken back.
func (u *Undo) Title() string { return title(u.targets) }

// UndoTitle is the Title of an undo that has not been planned, or "" if there is none.
func (s *Store) UndoTitle(which Selection) string {
	u := Undo{which: which}
	history, _, err := s.entries()
	if err != nil || u.chooseTargets(s, history) != nil {
		return ""
	}
	return u.Title()
}

// Preview lists the steps. Many alike in one folder share a line.
func (u *Undo) Preview() string {
	var lines []listed
	for _, c := range u.changes {
		verb := [...]string{remove: "remove", setMode: "set mode", rewrite: "restore", replace: "restore", moveBack: "move back"}[c.action]
		line := listed{verb: verb, path: c.path, folder: c.before.IsDir() || !c.before.Exists() && c.now.IsDir()}
		if c.action == moveBack {
			line.note = "from " + u.show(c.to.path)
		} else if c.forces {
			line.verb = "overwrite"
		}
		if movesAway := c.action == remove && c.from != nil && c.from.action == moveBack; c.action.acts() && !movesAway {
			lines = append(lines, line)
		}
	}
	return u.list(lines, false)
}

// Left lists what is not restored and why, or is empty.
func (u *Undo) Left() string {
	var lines []listed
	forceable := false
	for _, c := range u.changes {
		if c.action == leave {
			lines = append(lines, listed{verb: "leave", path: c.path, note: c.why})
			forceable = forceable || strings.HasPrefix(c.why, changedSince) && !u.force
		}
	}
	text := u.list(lines, true)
	if forceable {
		text += "To restore what has been changed since, too: " + report.Escape(u.commandLine(true)) + "\n"
	}
	for _, e := range u.targets {
		if e.cut {
			return text + fmt.Sprintf("The record of command %d is damaged, so some of its changes are missing here.\n", e.Number)
		} else if e.Incomplete {
			return text + fmt.Sprintf("Not all that command %d changed was saved.\n", e.Number)
		}
	}
	return text
}

// commandLine returns the command that means this undo whatever runs later.
func (u *Undo) commandLine(force bool) string {
	line := fmt.Sprint("deadbolt undo --since ", u.targets[0].Number)
	if last := u.targets[len(u.targets)-1]; len(last.Continues) == len(u.targets)-1 {
		line = fmt.Sprint("deadbolt undo ", last.Number)
	}
	if force {
		line += " --force"
	}
	for i, p := range u.which.Paths {
		if i == 0 {
			line += " --"
		}
		line += " " + report.Quote(p)
	}
	return line
}

// listed is a line about a path, or about count files in a folder.
type listed struct {
	verb, path, note string
	folder           bool
	count            int
}

// list folds dependency, build and git folders. Unless each path is to be named, it
// folds a long list by the project's top folders too.
func (u *Undo) list(lines []listed, each bool) string {
	if !each || len(lines) > maxListed {
		lines = foldLines(lines, func(p string) string { return folded(p+"/", u.roots) })
	}
	if !each && len(lines) > maxListed {
		lines = foldLines(lines, func(p string) string {
			root := rootOf(p, u.roots)
			top, _, _ := strings.Cut(strings.TrimPrefix(p[len(root):], "/"), "/")
			return strings.TrimSuffix(root, "/") + "/" + top
		})
	}
	var text strings.Builder
	for i, line := range lines {
		if i == maxListed && !each {
			fmt.Fprintf(&text, "  and %d more; see deadbolt diff --stat\n", len(lines)-i)
			break
		}
		name := u.show(line.path)
		if line.folder {
			name += "/"
		}
		if line.count > 0 {
			name += " (" + plural(line.count, "file") + ")"
		}
		if line.note != "" {
			name += ": " + line.note
		}
		fmt.Fprintf(&text, "  %-9s  %s\n", line.verb, report.Escape(name))
	}
	return text.String()
}

// foldLines joins the lines that have the same verb and lie in the same folder.
func foldLines(lines []listed, folderOf func(string) string) []listed {
	var out []listed
	at := map[[2]string]int{}
	for _, line := range lines {
		dir := folderOf(line.path)
		if dir == "" || dir == line.path && !line.folder {
			out = append(out, line)
			continue
		}
		key := [2]string{line.verb, dir}
		if _, ok := at[key]; !ok {
			at[key] = len(out)
			out = append(out, listed{verb: line.verb, path: dir, folder: true})
		}
		if out[at[key]].count += line.count; !line.folder {
			out[at[key]].count++
		}
	}
	return out
}
