package permission

import (
	"cmp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// reader turns the syntax tree of one text into calls.
type reader struct {
	*script
	src       string
	depth     int
	calls     []*call
	lastStart syntax.Pos // of the last statement noted
	lastNoted int        // its place in statements
	disputed  bool       // a shell may split the text differently from the parser
}

// visit lists the syntax that is understood. The rest is obscure: arithmetic,
// subscripts and ${x@P}, for instance, run commands hidden in a variable.
func (r *reader) visit(node syntax.Node) {
	switch n := node.(type) {
	case *syntax.File, *syntax.Word, *syntax.Lit, *syntax.DblQuoted, *syntax.Redirect,
		*syntax.Subshell, *syntax.Block, *syntax.IfClause, *syntax.WhileClause, *syntax.ForClause,
		*syntax.CaseClause, *syntax.CaseItem, *syntax.TimeClause, *syntax.BinaryCmd:
	case *syntax.Stmt:
		r.statement(n)
	case *syntax.CallExpr:
		r.simple(n)
	case *syntax.DeclClause:
		r.declaration(n)
	case *syntax.WordIter:
		r.assigns = true
		r.obscureIf(!scratchVariable(n.Name.Value), "a loop that sets "+n.Name.Value)
	case *syntax.Assign:
		r.assigns = true
		r.obscureIf(n.Index != nil || n.Array != nil, "an array")
	case *syntax.ParamExp:
		r.obscureIf(!plainParameter(n), "a complex expansion")
	case *syntax.SglQuoted:
		_, certain := decode(n)
		r.obscureIf(!certain, "$'…' with escapes")
	case *syntax.CmdSubst:
		r.indirect = true
		// Shells find the closing backquote before they look at quotes or comments.
		unclearEnd := n.Backquotes && strings.ContainsAny(sourceOf(r.src, n), `\#'"`)
		r.obscureIf(n.TempFile || n.ReplyVar || unclearEnd, "an unusual substitution")
	case *syntax.ProcSubst:
		r.indirect = true
	case *syntax.Comment:
		r.comment(n)
	case *syntax.FuncDecl:
		r.obscureIf(true, "a function")
	default:
		r.obscureIf(true, "arithmetic or other advanced syntax")
	}
}

func (s *script) obscureIf(condition bool, construct string) {
	if condition {
		s.obscure = cmp.Or(s.obscure, construct)
	}
}

// comment notes two things that the parser does and shells do not: it starts a
// comment in the middle of a word, as in ""#x, and continues a command past a
// comment that ends in a backslash.
func (r *reader) comment(n *syntax.Comment) {
	before := r.src[:min(int(n.Hash.Offset()), len(r.src))]
	for strings.HasSuffix(before, "\\\n") {
		before = before[:len(before)-2]
	}
	midWord := before != "" && strings.IndexByte(" \t\n;&|(", before[len(before)-1]) < 0
	r.disputed = r.disputed || midWord || strings.HasSuffix(strings.TrimRight(n.Text, "\n"), `\`)
}

func plainParameter(p *syntax.ParamExp) bool {
	return p.Param != nil && !p.Excl && p.Index == nil && p.Slice == nil && p.Repl == nil && p.Exp == nil
}

func (r *reader) statement(stmt *syntax.Stmt) {
	if _, compound := stmt.Cmd.(*syntax.BinaryCmd); compound || len(stmt.Redirs) > 0 {
		r.noteStatement(stmt)
	}
	r.fedToShell(stmt)
	for _, redirect := range stmt.Redirs {
		r.redirect(redirect)
		// dash reads `a &>/dev/null b` as two commands.
		both := redirect.Op == syntax.RdrAll || redirect.Op == syntax.AppAll
		r.obscureIf(both && stmt.Cmd != nil && stmt.Cmd.End().After(redirect.Pos()), "&> before an argument")
	}
}

// noteStatement relies on the order of the walk, which is from long to short.
func (r *reader) noteStatement(stmt *syntax.Stmt) {
	text := strings.TrimRight(sourceOf(r.src, stmt), "; ")
	if stmt.Pos() != r.lastStart || len(text) > len(r.statements[r.lastNoted].text) {
		r.lastStart, r.lastNoted = stmt.Pos(), len(r.statements)
		r.statements = append(r.statements, statement{text: text})
	}
	noted := &r.statements[r.lastNoted]
	noted.lengths = append(noted.lengths, len(text))
}

func (r *reader) redirect(n *syntax.Redirect) {
	r.obscureIf(n.N != nil && !digits(n.N.Value), "a named descriptor")
	target := readWord(r.src, n.Word)
	duplicate := n.Op == syntax.DplIn || n.Op == syntax.DplOut
	namesDescriptor := target.text == "-" || digits(target.text)
	switch {
	case n.Op == syntax.Hdoc || n.Op == syntax.DashHdoc:
		r.hereDocument(n, target)
	case n.Op == syntax.WordHdoc:
	case target.fixed() && target.text == "/dev/null":
	case target.fixed() && duplicate && namesDescriptor:
	case duplicate:
		// bash expands the word after >& a second time.
		r.obscureIf(true, n.Op.String()+" with a file name")
	case n.Op == syntax.RdrIn:
		r.reads = cmp.Or(r.reads, target.source)
	default:
		r.writes = append(r.writes, target)
	}
}

// hereDocument notes the cases in which shells and the parser may disagree on
// where the body ends: shells look for the end line first, after joining
// continued lines, and only then for substitutions.
func (r *reader) hereDocument(n *syntax.Redirect, end word) {
	r.disputed = r.disputed || end.text == "" || strings.ContainsAny(end.text, "$`\\\n")
	if n.Hdoc == nil {
		return
	}
	lines := strings.Split(sourceOf(r.src, n.Hdoc), "\n")
	for i, line := range lines[:len(lines)-1] {
		line = strings.TrimLeft(line, "\t")
		// Inside $(…), bash also ends the body at "END)".
		if rest, ok := strings.CutPrefix(line, end.text); ok {
			r.disputed = r.disputed || rest == "" || strings.Contains(rest, ")")
		}
		start, continued := strings.CutSuffix(line, `\`)
		touchesEnd := strings.HasPrefix(end.text, start) || strings.HasPrefix(start, end.text) || i == len(lines)-2
		if continued && touchesEnd {
			r.disputed = r.disputed || end.source == end.text
		}
	}
}

func digits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func (r *reader) simple(n *syntax.CallExpr) {
	var assigns []assignment
	for _, a := range n.Assigns {
		assigns = append(assigns, assignment{a.Name.Value, r.assignment(a)})
	}
	r.calls = append(r.calls, r.newCall(assigns, r.words(n), r.depth))
}

func (r *reader) words(n *syntax.CallExpr) []word {
	words := make([]word, len(n.Args))
	for i, arg := range n.Args {
		words[i] = readWord(r.src, arg)
	}
	return words
}

func (r *reader) assignment(a *syntax.Assign) word {
	w := literal(sourceOf(r.src, a))
	if a.Value != nil {
		value := readWord(r.src, a.Value)
		w.expands, w.known = value.expands, 0
	}
	return w
}

// declaration reads `export` of plain variables as their assignment, and any
// other declaration as a command that only deny and ask rules can match.
func (r *reader) declaration(n *syntax.DeclClause) {
	words := []word{literal(n.Variant.Value)}
	variables := &call{}
	for _, a := range n.Args {
		words = append(words, r.assignment(a))
		if a.Name != nil {
			variables.assigns = append(variables.assigns, assignment{a.Name.Value, r.assignment(a)})
		}
	}
	r.obscureIf(n.Variant.Value != "export" || len(n.Args) == 0 || len(variables.assigns) < len(n.Args), n.Variant.Value)
	r.calls = append(r.calls, &call{words: words, runs: []*call{variables}, transparent: true})
}
