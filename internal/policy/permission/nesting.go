package permission

import (
	"errors"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxNesting bounds substitutions, groups and compound commands within each
// other. Each level's words repeat the text of all the levels inside it.
const maxNesting = 64

var errNesting = errors.New("nested too deeply")

// parseBounded returns the tree and its nodes in preorder, or errNesting.
func parseBounded(src string) (*syntax.File, []syntax.Node, error) {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(stackBound{strings.NewReader(src)}, "")
	if err != nil {
		return nil, nil, err
	}
	nodes, err := flatten(file)
	return file, nodes, err
}

// stackBound stops the parser, which is recursive and has no limit of its own,
// long before its stack is large. It reads a kilobyte at a time.
type stackBound struct{ text *strings.Reader }

func (s stackBound) Read(p []byte) (int, error) {
	const maxFrames = 64 * maxNesting // arithmetic, the worst case, takes about 20 for a level
	underWay := s.text.Len() > 0 && int64(s.text.Len()) < s.text.Size()
	if underWay && runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errNesting
	}
	return s.text.Read(p)
}

// flatten does not recurse, since the tree of a|b|c|… is as deep as it is long.
func flatten(file *syntax.File) (nodes []syntax.Node, err error) {
	type placed struct {
		node  syntax.Node
		level int
	}
	for pending := []placed{{file, 0}}; len(pending) > 0; {
		last := len(pending) - 1
		next := pending[last]
		if opensLevel(next.node) {
			next.level++
		}
		if next.level > maxNesting {
			return nil, errNesting
		}
		nodes, pending = append(nodes, next.node), pending[:last]
		syntax.Walk(next.node, func(node syntax.Node) bool {
			if node != nil && node != next.node {
				pending = append(pending, placed{node, next.level})
			}
			return node == next.node
		})
		slices.Reverse(pending[last:])
	}
	return nodes, nil
}

// opensLevel leaves out what only the tree nests: a && b && c, and elif.
func opensLevel(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp, *syntax.ParenArithm, *syntax.ParenTest,
		*syntax.Subshell, *syntax.Block, *syntax.WhileClause, *syntax.ForClause, *syntax.CaseClause,
		*syntax.TimeClause, *syntax.CoprocClause:
		return true
	case *syntax.ParamExp:
		return !plainParameter(n)
	case *syntax.Stmt:
		_, isIf := n.Cmd.(*syntax.IfClause)
		return isIf
	}
	return false
}
