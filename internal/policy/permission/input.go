package permission

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// fedToShell reads the script that a shell gets on its standard input, where
// the text shows it: `bash <<END`, `cat <<END | sh` and `echo TEXT | sh`.
func (r *reader) fedToShell(stmt *syntax.Stmt) {
	var texts []string
	if pipe, ok := stmt.Cmd.(*syntax.BinaryCmd); ok {
		piped := pipe.Op == syntax.Pipe || pipe.Op == syntax.PipeAll
		if piped && runsItsInput(r.wordsOf(pipe.Y)) {
			texts = append(r.hereTexts(pipe.X), printed(r.wordsOf(pipe.X))...)
		}
	} else if len(stmt.Redirs) > 0 && runsItsInput(r.wordsOf(stmt)) {
		texts = r.hereTexts(stmt)
	}
	for _, text := range texts {
		if !r.exhausted(r.depth) {
			r.calls = append(r.calls, r.readInner([]word{literal(text)}, r.depth+1)...)
		}
	}
}

// wordsOf is empty unless the statement is a simple command.
func (r *reader) wordsOf(stmt *syntax.Stmt) []word {
	if command, ok := stmt.Cmd.(*syntax.CallExpr); ok {
		return r.words(command)
	}
	return nil
}

// hereTexts returns the statement's here-documents and here-strings.
func (r *reader) hereTexts(stmt *syntax.Stmt) []string {
	var texts []string
	for _, redirect := range stmt.Redirs {
		switch {
		case redirect.Op == syntax.WordHdoc:
			texts = append(texts, readWord(r.src, redirect.Word).text)
		case redirect.Hdoc != nil:
			body := wordReader{src: r.src}
			body.parts(redirect.Hdoc.Parts, true)
			texts = append(texts, body.b.String())
		}
	}
	return texts
}

// printed returns, roughly, what echo or printf would write.
func printed(words []word) []string {
	if len(words) == 0 || !listed(programName(words), "echo printf") {
		return nil
	}
	args := afterOptions(words[1:])
	if programName(words) == "printf" && len(args) > 1 {
		args = args[1:]
	}
	return []string{strings.ReplaceAll(spell(args, unquoted), `\n`, "\n")}
}

// runsItsInput reports whether the command, behind any wrappers, is a shell
// that has been given no script.
func runsItsInput(words []word) bool {
	for range maxDepth {
		name := programName(words)
		if isShell(name) {
			flags, operands, _ := shellArguments(words[1:])
			readsInput := len(operands) == 0 || strings.Contains(flags, "s") || operands[0].text == "/dev/stdin"
			return readsInput && !strings.Contains(flags, "c")
		}
		w, ok := wrapperNamed(name)
		if !ok || name == "xargs" {
			break
		}
		words, _ = w.skip(words[1:])
		words = words[max(0, slices.IndexFunc(words, func(w word) bool { return !strings.Contains(w.text, "=") })):]
	}
	return false
}
