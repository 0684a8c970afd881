// Package internal has only the tests of how its folders may use each other.
// docs/design.md gives the reasons.
package internal

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const prefix = "github.com/deadbolt-sandbox/deadbolt/internal/"

// mayImport says which folders the code in a folder may use besides its own. A
// name stands for the folder and all below it, and the nearest row applies.
var mayImport = map[string]string{
	"base":    "",
	"policy":  "base",
	"report":  "base policy",
	"project": "base policy report",
	"proxy":   "base policy report project",
	"config":  "base policy report project proxy/mask sandbox/linux/kernel",
	"changes": "base policy report project sandbox/engine config/settings/jsonc",

	"base/terminal": "base sandbox/engine",

	"sandbox/engine":       "base policy report project",
	"sandbox/macos":        "base policy report project sandbox/engine",
	"sandbox/linux":        "base policy report project sandbox/engine",
	"sandbox/linux/kernel": "base policy",

	"sandbox/linux/pid1":     trusted,
	"sandbox/linux/plan":     trusted,
	"sandbox/linux/protocol": trusted,
	"sandbox/linux/spawn":    trusted,

	"sandbox": "base policy report project proxy config changes",
	"session": "base policy report project proxy config changes sandbox",
	"explain": "base policy report project proxy config changes sandbox session",
	"agent":   "base policy report project proxy config changes sandbox session explain",
	"testbed": "base",
}

// trusted is what runs inside a sandbox, or describes the work to it.
const trusted = "base policy report sandbox/engine sandbox/linux/kernel sandbox/linux/plan sandbox/linux/protocol sandbox/linux/spawn"

func within(dir string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(dir+"/", folder+"/") })
}

// source is a file of the product, for any operating system.
type source struct {
	*ast.File
	name, dir string
}

func sources(t *testing.T) (all []source) {
	t.Helper()
	err := filepath.WalkDir(".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		all = append(all, source{file, name, filepath.ToSlash(filepath.Dir(name))})
		return err
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("read %d files: %v", len(all), err)
	}
	return all
}

func (s source) imports() (paths []string) {
	for _, spec := range s.Imports {
		path, _ := strconv.Unquote(spec.Path.Value) // the parser has accepted it
		paths = append(paths, path)
	}
	return paths
}

func TestImports(t *testing.T) {
	for _, s := range sources(t) {
		row := ""
		for folder := range mayImport {
			if within(s.dir, folder) && len(folder) > len(row) {
				row = folder
			}
		}
		if row == "" {
			t.Errorf("%s: its folder needs a row in mayImport", s.name)
		}
		for _, path := range s.imports() {
			if dir, ours := strings.CutPrefix(path, prefix); ours && !within(dir, append(strings.Fields(mayImport[row]), row)...) {
				t.Errorf("%s imports %s; %s may use only: %s", s.name, dir, row, mayImport[row])
			}
		}
	}
}

func TestPolicyDoesNoIO(t *testing.T) {
	for _, s := range sources(t) {
		for _, path := range s.imports() {
			touchesHost := within(path, "os", "syscall", "path/filepath", "net/http", "golang.org/x/sys") || path == "net"
			impureLeaf := within(path, prefix+"base") && path != prefix+"base/text"
			if within(s.dir, "policy") && (touchesHost || impureLeaf) {
				t.Errorf("%s imports %s; let the caller pass in what it knows of the host", s.name, path)
			}
		}
	}
}

// selected returns the name after the dot in x.name.
func selected(n ast.Node) string {
	if selector, ok := n.(*ast.SelectorExpr); ok {
		return selector.Sel.Name
	}
	return ""
}

// A rule that is added later is enforced, but unknown to why, status and the hooks.
func TestOnlyConfigAddsRules(t *testing.T) {
	lists := []string{"AllowWrite", "DenyWrite", "AllowRead", "DenyRead", "Protect", "Unprotect", "UnixSockets"}
	copies := []string{ // these change a copy that no sandbox is built from
		"sandbox/linux/pid1/guard/rules.go", // to sort the rules by how it looks them up
		"changes/held/proposal.go",          // to judge a change by the folders that its command could write
	}
	for _, s := range sources(t) {
		if within(s.dir, "config", "policy") || slices.Contains(copies, s.name) {
			continue
		}
		for _, decl := range s.Decls {
			// Flags have lists of the same names, but of strings, and are input to config.
			if list := assigned(decl, lists); list != "" && !mentions(decl, "Flags") {
				t.Errorf("%s changes a policy's %s; add the rule in package config", s.name, list)
			}
		}
	}
}

// assigned returns one of the fields that code assigns to, or "".
func assigned(code ast.Node, fields []string) string {
	for n := range ast.Preorder(code) {
		if assignment, ok := n.(*ast.AssignStmt); ok {
			for _, target := range assignment.Lhs {
				if slices.Contains(fields, selected(target)) {
					return selected(target)
				}
			}
		}
	}
	return ""
}

func mentions(code ast.Node, names ...string) bool {
	for n := range ast.Preorder(code) {
		if slices.Contains(names, selected(n)) {
			return true
		}
	}
	return false
}

// A matcher of their own would choose its own rules and its own case folding.
func TestAgentsAndExplanationsBuildNoMatcher(t *testing.T) {
	for _, s := range sources(t) {
		if within(s.dir, "agent", "explain", "session") && mentions(s.File, "NewMatcher") {
			t.Errorf("%s builds a matcher; ask Config.Judge or the policy", s.name)
		}
	}
}

// A session uses its last rules and plan again if all that fspath saw for them is
// unchanged. What is read in another way would go stale unnoticed.
func TestRulesAndPlansReadTheDiskThroughFspath(t *testing.T) {
	reads := strings.Fields(`os.Stat os.Lstat os.Open os.OpenFile os.OpenRoot os.OpenInRoot os.ReadFile os.ReadDir os.Readlink os.DirFS os.Executable
		filepath.EvalSymlinks filepath.Glob filepath.Walk filepath.WalkDir doublestar.FilepathGlob exec.LookPath exec.Command mountinfo.Read time.Now
		unix.Stat unix.Lstat unix.Statx unix.Fstatat unix.Open unix.Openat unix.Access unix.Readlink syscall.Stat syscall.Lstat syscall.Open`)
	apart := []string{ // no Memo's function gets here
		"project/scratch/", "project/state/log.go", "project/state/file.go", "project/state/folder.go", "sandbox/linux/planner/console.go",
	}
	for _, s := range sources(t) {
		memoized := within(s.dir, "config", "project", "report", "proxy/mask", "sandbox/linux/planner", "sandbox/linux/netfiles")
		if !memoized || slices.ContainsFunc(apart, func(name string) bool { return strings.HasPrefix(s.name, name) }) {
			continue
		}
		for _, decl := range s.Decls {
			for n := range ast.Preorder(decl) {
				if selector, ok := n.(*ast.SelectorExpr); ok && slices.Contains(reads, types.ExprString(selector)) && !mentions(decl, "Observe", "ObserveNames", "Unrepeatable") {
					t.Errorf("%s uses %s; use package fspath, or tell it with Observe or Unrepeatable", s.name, types.ExprString(selector))
				}
			}
		}
	}
}
