package allow

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/registry"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Kinds returns the words that may follow `deadbolt allow`.
func Kinds() []string {
	return strings.Fields("host write read socket env tmp listen namespaces gpg setting")
}

// Parser reads grants as typed in the project's folder. Links stay as they are.
type Parser struct {
	Dirs     project.Dirs
	Settings *settings.Result // nil when revoking
	Out      io.Writer        // is told what names such as @npm stand for
}

// Parse reads a kind and its targets, and returns at least one grant.
func (p Parser) Parse(args []string) ([]Grant, error) {
	kinds := strings.Join(Kinds(), ", ")
	if len(args) == 0 {
		return nil, fmt.Errorf("name a kind of grant: %s", kinds)
	}
	kind, values := report.GrantKind(args[0]), args[1:]
	switch {
	case !slices.Contains(Kinds(), args[0]):
		return nil, fmt.Errorf("%q is not a kind of grant: %s", kind, kinds)
	case slices.ContainsFunc(values, func(v string) bool { return !utf8.ValidString(v) }):
		return nil, fmt.Errorf("%q is not valid UTF-8, and cannot be stored; for a path, name a folder above it", strings.Join(values, " "))
	case kind == report.GrantGnuPG && len(values) > 0:
		return nil, fmt.Errorf("nothing goes after %s", kind)
	case kind == report.GrantGnuPG:
		return p.gnupg()
	case kind != report.GrantSocket && kind.Setting() != "":
		return p.setting(args[0], kind.Setting(), values)
	case len(values) == 0:
		return nil, fmt.Errorf("name the %s to allow or revoke", strings.NewReplacer("write", "path", "read", "path").Replace(args[0]))
	case kind == report.GrantSetting:
		return p.setting(values[0], strings.TrimPrefix(values[0], "sandbox."), values[1:])
	}
	var grants []Grant
	for _, value := range values {
		more, err := p.target(kind, value)
		if err != nil {
			return nil, err
		}
		for _, g := range more {
			setMember(&grants, g, true)
		}
	}
	return grants, nil
}

func (p Parser) target(kind report.GrantKind, target string) ([]Grant, error) {
	named := len(target) > 1 && target[0] == '@'
	switch {
	case kind == report.GrantHost && named:
		return p.registry(target)
	case kind == report.GrantHost:
		rule, err := policy.ParseHostRule(target)
		return []Grant{{Kind: kind, Target: rule.String()}}, err
	case target == "":
		return nil, fmt.Errorf("the path after %s is empty", kind)
	case kind != report.GrantSocket || !named:
		target = p.absolute(target)
	}
	return []Grant{{Kind: kind, Target: target}}, nil
}

func (p Parser) absolute(path string) string {
	return filepath.Clean(fspath.Absolute(path, p.Dirs.Project, p.Dirs.Home))
}

// writable returns the folders that the settings let commands write.
func (p Parser) writable() (folders []string) {
	if p.Settings != nil {
		for _, rule := range p.Settings.Policy.Files.AllowWrite {
			folders = append(folders, fspath.Real(rule.Base))
		}
	}
	return folders
}

func (p Parser) registry(name string) (grants []Grant, err error) {
	sources, err := registry.Lookup(name, p.Dirs, p.writable()...)
	for _, source := range sources {
		fmt.Fprintf(p.Out, "%s uses %s\n", name[1:], report.Escape(source.URL))
		grants = append(grants, Grant{Kind: report.GrantHost, Target: source.Rule.String(), bundle: name})
	}
	return grants, err
}
