package hint

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// mostGuesses bounds the hidden files, and the variables, named for one failure.
const mostGuesses = 4

// Explain returns the hidden files and withheld variables that a command is likely
// to have missed. No engine but macOS's sees a refused read, since stopping each one
// would slow every command. replaced has the hidden files that commands get a version of.
//
// After a success it names only what the command line itself asks for.
func (c *Command) Explain(p *policy.Policy, failed bool, replaced func(path string) bool) []report.Denial {
	expanded := c.expanded(p)
	if !failed && !c.hidesStatus() {
		return expanded
	}
	paths := p.Matcher()
	hidden := func(path string) (report.Denial, bool) {
		v := paths.Read(path)
		return report.ForPath(report.KindRead, path, c.Dirs.Home, v), !v.Allowed() && exists(path) && !replaced(path)
	}
	var denials []report.Denial
	for _, path := range c.namedPaths() {
		if d, ok := hidden(path); ok {
			denials = append(denials, d)
		}
	}
	if denials = append(denials, expanded...); !failed {
		return denials
	}
	e := c.gather(p)
	variables := slices.DeleteFunc(toolenv.Withheld(c.Env, p), p.Credentials.Masks)
	g := guesses{reasons: map[string]string{}}
	e.byPrograms(&g, variables)
	e.byMentions(&g, variables, hidden)
	e.byWalks(&g)

	var files, withheld []report.Denial
	for _, target := range g.order {
		if target[0] != '/' {
			rule, _ := toolenv.Withholds(target, p)
			withheld = append(withheld, because(report.ForVariable(target, rule), g.reasons[target]))
		} else if d, ok := hidden(target); ok && !slices.Contains(c.namedPaths(), target) {
			files = append(files, because(d, g.reasons[target]))
		}
	}
	return slices.Concat(denials, e.outsiders(), e.devices(), together(files), together(withheld))
}

func because(d report.Denial, reason string) report.Denial {
	d.Rule += "; " + reason
	return d
}

// together gives guesses that have one reason one remedy, since a tool may
// need all of them: a key's ID and its secret, say.
func together(denials []report.Denial) []report.Denial {
	denials = denials[:min(len(denials), mostGuesses)]
	for i, d := range denials {
		if d.Remedy.Grant == "" {
			continue
		}
		denials[i].Remedy.Values = nil
		for _, other := range denials {
			if other.Rule == d.Rule && other.Remedy.Grant != "" {
				denials[i].Remedy.Values = append(denials[i].Remedy.Values, other.Target)
			}
		}
	}
	return denials
}

// guesses holds paths and variables' names, each with the first reason found.
type guesses struct {
	order   []string
	reasons map[string]string
}

func (g *guesses) add(target, reason string) {
	if g.reasons[target] == "" {
		g.order, g.reasons[target] = append(g.order, target), reason
	}
}

// byMentions finds the names that the command's code spells out.
func (e *evidence) byMentions(g *guesses, variables []string, hidden func(string) (report.Denial, bool)) {
	type needle struct{ text, target string }
	var needles []needle
	for _, name := range variables {
		if e.runsCode { // to grep, a name is only text
			needles = append(needles, needle{name, name})
		}
	}
	for _, p := range e.passages {
		if !p.shell {
			continue
		}
		for _, path := range e.Command.paths(Words([]string{p.text})) {
			if _, ok := hidden(path); ok {
				g.add(path, p.from+" names it")
			}
		}
	}
	for _, path := range e.hiddenFiles() {
		if _, ok := hidden(path); !ok {
			continue
		}
		name := strings.TrimPrefix(strings.TrimPrefix(path, e.Dir+"/"), e.Dirs.Home+"/")
		needles = append(needles, needle{name, path})
		if folder, file, nested := strings.Cut(name, "/"); nested { // as the arguments of a join
			needles = append(needles, needle{folder + `", "` + file, path}, needle{folder + `', '` + file, path},
				needle{folder + `" / "` + file, path}, needle{folder + `' / '` + file, path})
		} else if name == ".env" {
			needles = append(needles, needle{"dotenv", path}, needle{"load_dotenv", path})
		}
	}
	if len(needles) == 0 {
		return
	}
	for p := range e.sources {
		needles = slices.DeleteFunc(needles, func(n needle) bool {
			found := mentions(p.text, n.text)
			if found {
				g.add(n.target, p.from+" names it")
			}
			return found
		})
		if len(needles) == 0 {
			break
		}
	}
}

// hiddenFiles lists what code could name: the hidden files, and those at the
// top of the hidden folders and of the command's own.
func (e *evidence) hiddenFiles() (paths []string) {
	const mostInFolder, most = 32, 200
	if !e.runsCode {
		return nil
	}
	for _, entry := range someEntries(e.Dir, mostEntries) {
		if path := e.Dir + "/" + entry.Name(); !entry.IsDir() && !e.paths.Read(path).Allowed() {
			paths = append(paths, path)
		}
	}
	for _, rule := range e.policy.Files.DenyRead {
		switch {
		case len(paths) > most, rule.Glob != "", rule.Role == policy.RoleOwn:
		case isFolder(rule.Base):
			for _, entry := range someEntries(rule.Base, mostInFolder) {
				paths = append(paths, rule.Base+"/"+entry.Name())
			}
		default:
			paths = append(paths, rule.Base)
		}
	}
	return paths
}
