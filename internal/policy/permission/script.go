package permission

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxDepth bounds wrappers within wrappers, each of which costs a pass.
	maxDepth = 24

	// maxReread bounds the inner scripts' text in all. In `eval $(eval $(…))`
	// each level reads the next twice.
	maxReread = 1 << 20

	// maxScript is the kernel's limit on one argument, so a longer script
	// could not be handed to a shell.
	maxScript = 128 << 10
)

// script is what the rules need to know about a piece of shell text.
type script struct {
	source     string
	calls      []*call     // every simple command, those in substitutions included
	statements []statement // each pipeline, list and redirected command

	reread int // bytes of inner scripts parsed so far

	unparsed   bool
	tooDeep    bool   // it has more wrappers or inner shells than are followed
	overNested bool   // it is past maxNesting, and has not been read
	obscure    string // names a construct whose effect the calls do not show
	writes     []word // the files that it redirects to
	reads      string // the first redirection from a file
	indirect   bool   // it has a substitution or an inner shell
	assigns    bool   // it sets a variable
	alone      bool   // it is one simple command in the foreground
}

// statement is a piece of text with the shorter ones that start where it does:
// a|b|c holds a|b. They are matched in one pass, or a long list would cost its square.
type statement struct {
	text    string
	lengths []int
}

// call is one simple command.
type call struct {
	assigns []assignment
	words   []word
	runs    []*call // what it starts in turn, if it is a wrapper or a shell
	// transparent means that it does nothing but start runs.
	transparent bool
}

type assignment struct {
	name string
	word word // the whole of NAME=value
}

func parse(source string) *script {
	s := &script{source: strings.TrimSpace(source)}
	s.calls = s.read(source, 0)
	return s
}

// read returns the commands in src, and notes in s what else src does.
func (s *script) read(src string, depth int) []*call {
	if len(src) > maxScript {
		return s.guess(src, depth)
	}
	file, nodes, err := parseBounded(src)
	if errors.Is(err, errNesting) {
		s.overNested, s.unparsed = true, true
		return nil
	} else if err != nil {
		return s.guess(src, depth)
	}
	r := reader{script: s, src: src, depth: depth}
	for _, node := range nodes {
		r.visit(node)
	}
	if r.disputed || misread(src) {
		return append(r.calls, s.guess(src, depth)...)
	}
	if depth == 0 && len(file.Stmts) == 1 && len(r.calls) == 1 {
		stmt := file.Stmts[0]
		_, simple := stmt.Cmd.(*syntax.CallExpr)
		s.alone = simple && !stmt.Background && !stmt.Negated
	}
	return r.calls
}

// exhausted reports whether reading must stop at this depth.
func (s *script) exhausted(depth int) bool {
	if depth < maxDepth && s.reread < maxReread {
		return false
	}
	s.tooDeep, s.unparsed = true, true
	return true
}

// misread spots what the parser and the shells tokenise differently. It takes
// a carriage return for a space, skips NUL, and does not join a token such as
// $# or << across a continued line.
func misread(src string) bool {
	return strings.ContainsAny(src, "\r\x00") || strings.Contains(src, "$\\\n") ||
		strings.Contains(src, "<\\\n") || strings.Contains(src, ">\\\n")
}

// guess finds the likely commands in text that cannot be parsed. A shell runs
// the lines before a syntax error, so deny and ask rules must still see them.
func (s *script) guess(src string, depth int) []*call {
	s.unparsed = true
	var calls []*call
	src = strings.NewReplacer(`'`, "", `"`, "", `\`, "").Replace(src)
	for part := range strings.FieldsFuncSeq(src, func(c rune) bool { return strings.ContainsRune(";&|()`\n", c) }) {
		var words []word
		for field := range strings.FieldsSeq(part) {
			leadsIn := keyword(field) || strings.Contains(field, "=")
			if len(words) > 0 || !leadsIn {
				words = append(words, literal(field))
			}
		}
		if len(words) > 0 {
			calls = append(calls, s.newCall(nil, words, depth))
		}
	}
	return calls
}

func keyword(s string) bool {
	return listed(s, "if then else elif while until do ! { coproc")
}

// listed reports whether name is one of the space-separated names.
func listed(name, names string) bool {
	for candidate := range strings.FieldsSeq(names) {
		if candidate == name {
			return true
		}
	}
	return false
}

// each visits every command, and every command that one of them starts.
func each(calls []*call, visit func(*call)) {
	for _, c := range calls {
		visit(c)
		each(c.runs, visit)
	}
}

func (s *script) programs() []string {
	var names []string
	each(s.calls, func(c *call) {
		if len(c.words) > 0 {
			names = append(names, c.words[0].text)
		}
	})
	return names
}

func (c *call) name() string { return programName(c.words) }

// programName leaves out the program's folder.
func programName(words []word) string {
	if len(words) == 0 {
		return ""
	}
	program := words[0].text
	return program[strings.LastIndexByte(program, '/')+1:]
}

// withAssignments is the whole command, NAME=value words included.
func (c *call) withAssignments() []word {
	words := make([]word, 0, len(c.assigns)+len(c.words))
	for _, a := range c.assigns {
		words = append(words, a.word)
	}
	return append(words, c.words...)
}
