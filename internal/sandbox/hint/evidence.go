package hint

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// The search runs after every failure, so it is bounded.
const (
	mostScripts     = 16
	mostFileSize    = 256 << 10
	mostEntries     = 4000
	mostSourceBytes = 4 << 20
)

// passage is text that a failed command ran or printed.
type passage struct {
	from  string // for people: "the command", "deploy.sh"
	text  string
	shell bool
}

// evidence gathers what a command ran: its line, and the scripts that lead on from there.
type evidence struct {
	*Command
	policy   *policy.Policy
	paths    *policy.Matcher
	passages []passage
	commands [][]string // the simple commands of the passages that are shell text
	runsCode bool
}

func (c *Command) gather(p *policy.Policy) *evidence {
	e := &evidence{Command: c, policy: p, paths: p.Matcher()}
	line := c.Args
	if len(line) > 1 && !isShell(line[0]) {
		// No shell reads these, so an argument's punctuation starts no command.
		e.passages = append(e.passages, passage{from: "the command", text: strings.Join(line, " ")})
		line = []string{strings.Join(splitAt(e.passages[0].text, "\n;|&()`"), " ")}
	}
	e.passages = append(e.passages, passage{"the command", strings.Join(line, " "), true})
	for i := 0; i < len(e.passages); i++ {
		if !e.passages[i].shell {
			continue
		}
		commands := simpleCommands(e.passages[i].text)
		for _, words := range commands[:min(len(commands), mostWords)] {
			e.commands = append(e.commands, words)
			if !isUtility(words[0]) {
				e.runsCode = true
				e.follow(words[:min(len(words), mostScripts)])
			}
		}
	}
	return e
}

func (e *evidence) add(p passage) {
	if p.text != "" && len(e.passages) < mostScripts && !slices.Contains(e.passages, p) {
		e.passages = append(e.passages, p)
	}
}

// follow adds the scripts that a simple command runs.
func (e *evidence) follow(words []string) {
	switch program := filepath.Base(words[0]); {
	case among(program, "npm pnpm yarn bun"):
		var manifest struct{ Scripts map[string]string }
		_ = json.Unmarshal([]byte(e.read(e.Dir+"/package.json")), &manifest) // then it has none
		for _, word := range words[1:] {
			e.add(passage{"package.json", manifest.Scripts[word], true})
		}
		if slices.ContainsFunc(words, func(word string) bool { return among(word, "install i ci add publish") }) {
			e.add(passage{from: ".npmrc", text: e.read(e.Dir + "/.npmrc")})
		}
	case program == "make":
		makefile := e.read(e.Dir + "/Makefile")
		for _, target := range append(words[1:len(words):len(words)], "all") {
			if recipe, err := regexp.Compile(`(?m)^` + regexp.QuoteMeta(target) + `:.*\n(\t.*\n?)+`); err == nil {
				e.add(passage{"Makefile", strings.ReplaceAll(recipe.FindString(makefile), "\t@", "\t"), true})
			}
		}
	}
	for i, path := range e.Command.paths(words) {
		if i == 0 || isSource(path) {
			text := e.read(path)
			first, _, _ := strings.Cut(text, "\n")
			forShell := strings.HasSuffix(path, ".sh") || strings.HasPrefix(first, "#!") && strings.Contains(first, "sh")
			e.add(passage{e.short(path), text, forShell})
		}
	}
}

func isSource(path string) bool {
	return among(filepath.Ext(path), ".js .mjs .cjs .jsx .ts .mts .tsx .py .go .rs .rb .java .kt .php .ex .exs .cs .c .cc .swift .pl .sh .prisma .properties")
}

func (e *evidence) short(path string) string { return strings.TrimPrefix(path, e.Dir+"/") }

// read returns the start of a text file that the command may read too, or "".
// The project may have put a FIFO or a link there.
func (e *evidence) read(path string) string {
	if !e.paths.Read(path).Allowed() {
		return ""
	}
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, mostFileSize)) // what was read is enough
	if slices.Contains(data, 0) {
		return ""
	}
	return string(data)
}

// sources yields the passages and then, if the command runs code, the source
// files in its folder, nearest first.
func (e *evidence) sources(yield func(passage) bool) {
	for _, p := range e.passages {
		if !yield(p) {
			return
		}
	}
	if !e.runsCode || policy.Within(e.Dirs.Home, e.Dir) {
		return
	}
	entries, size := 0, 0
	for queue := []string{e.Dir}; len(queue) > 0 && entries < mostEntries; queue = queue[1:] {
		for _, entry := range someEntries(queue[0], mostEntries-entries) {
			entries++
			switch name, path := entry.Name(), queue[0]+"/"+entry.Name(); {
			case name[0] == '.' || among(name, "node_modules vendor venv target dist build site-packages testdata __pycache__"):
			case entry.IsDir():
				queue = append(queue, path)
			case isSource(name) && !strings.HasSuffix(name, ".sh"): // a shell script counts only if it is run
				text := e.read(path)
				if size += len(text); size > mostSourceBytes || !yield(passage{from: e.short(path), text: text}) {
					return
				}
			}
		}
	}
}

func someEntries(dir string, most int) []fs.DirEntry {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(max(1, most)) // as many as there were
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// mentions reports whether text has word, and not as a part of a longer name.
func mentions(text, word string) bool {
	inName := func(c byte) bool { return c == '_' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z' }
	for from := 0; ; {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return false
		}
		start, end := from+i, from+i+len(word)
		joinsBefore := start > 0 && inName(text[start-1]) && word[0] != '$'
		joinsAfter := end < len(text) && (inName(text[end]) || word[0] == '.' && text[end] == '.')
		if !joinsBefore && !joinsAfter {
			return true
		}
		from = end
	}
}
