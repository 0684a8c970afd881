package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/inspect"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// maskCredentials gives the command its stand-ins. The real variables and
// files are closed to it already, so whatever is skipped here stays so.
func (r *Run) maskCredentials(c *policy.Credentials) ([]mask.Secret, error) {
	vault := mask.Vault{Memory: &r.keyring.standIns}
	env := r.command.Env
	if env == nil {
		env = r.session.Dirs.Env
	}
	var masked []string
	for i := range c.Variables {
		m := &c.Variables[i]
		value, set := lookUp(env, m.Name)
		if !set {
			continue
		}
		shown, ok, err := r.mask(&vault, m, value)
		if err != nil {
			return nil, err
		}
		if ok {
			masked = append(masked, m.Name+"="+shown)
		}
	}
	for i := range c.Files {
		if err := r.maskFile(&vault, &c.Files[i]); err != nil {
			return nil, err
		}
	}

	// A token often has two names, or stands in a URL.
	copies := vault.Copies()
	r.spec.Env = engine.MergeEnv(r.spec.Env, masked)
	for i, assignment := range r.spec.Env {
		if name, value, ok := strings.Cut(assignment, "="); ok {
			r.spec.Env[i] = name + "=" + copies.Replace(value)
		}
	}
	for path, content := range r.spec.Replace {
		r.spec.Replace[path] = []byte(copies.Replace(string(content)))
	}
	if slices.ContainsFunc(r.spec.Args, func(arg string) bool { return copies.Replace(arg) != arg }) {
		r.report.Notice("the command line holds the real value of a masked credential: put the variable in single quotes, after -c")
	}
	return vault.Secrets(), nil
}

func lookUp(env []string, name string) (value string, set bool) {
	for _, assignment := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(assignment, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// mask returns what the command gets in the place of text, if it gets anything.
func (r *Run) mask(vault *mask.Vault, m *policy.Mask, text string) (shown string, ok bool, err error) {
	shown, err = vault.Mask(m, text)
	switch {
	case err == nil:
		return shown, true, nil
	case !errors.Is(err, mask.ErrNoSecret):
		return "", false, maskError(m, err)
	case m.NoMatch == policy.NoMatchWarn:
		r.noticeAbout(m, "found no secret to mask, so the command gets it as it is")
		return text, true, nil
	case m.NoMatch == policy.NoMatchDeny:
		r.noticeAbout(m, "found no secret to mask, so the command does not get it")
		return "", false, nil
	}
	return "", false, maskError(m, fmt.Errorf(`%w; mend the entry, or set its onExtractNoMatch: `+
		`"deny" withholds the value, and "warn" (the default in srt) passes it unmasked`, err))
}

func maskError(m *policy.Mask, err error) error {
	return fmt.Errorf("%s: %s: %s: %w", m.Source, m.Source.Key, report.Escape(m.Name), err)
}

func (r *Run) noticeAbout(m *policy.Mask, text string) {
	r.report.Notice(report.Escape(fmt.Sprintf("%s: %s: %s: %s", m.Source, m.Source.Key, m.Name, text)))
}

func (r *Run) maskFile(vault *mask.Vault, m *policy.Mask) error {
	path := fspath.Real(m.Name)
	if m.Barred != "" {
		r.noticeAbout(m, m.Barred)
		return nil
	}
	// The real file is closed by its resolved path, and a link may have changed since.
	if !slices.ContainsFunc(r.session.Policy.Replaced, func(rule policy.PathRule) bool { return rule.Base == path }) {
		return maskError(m, errors.New("a link on its path changed while the sandbox was starting"))
	}
	if err := r.stopWhenReplaced(m, path, r.session.Policy.Matcher()); err != nil {
		return maskError(m, err)
	}
	content, err := inspect.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		r.explainMissing(m)
		return nil
	} else if err != nil {
		return maskError(m, err)
	}
	if runtime.GOOS == "darwin" {
		r.noticeAbout(m, "stays hidden, since macOS cannot show a stand-in for a file; mask a variable instead")
		return nil
	}
	shown, ok, err := r.mask(vault, m, string(content))
	if !ok {
		return err
	}
	if r.spec.Replace == nil {
		r.spec.Replace = map[string][]byte{}
	}
	r.spec.Replace[path] = []byte(shown)
	return nil
}

// explainMissing speaks up where a relative path was probably meant for the project.
func (r *Run) explainMissing(m *policy.Mask) {
	name, relative := strings.CutPrefix(m.Name, filepath.Dir(m.Source.File)+"/")
	meant := filepath.Join(r.session.Dirs.Project, name)
	if _, err := os.Lstat(meant); relative && err == nil {
		r.noticeAbout(m, "does not exist, and this entry does not mask "+meant+": a relative path starts at the folder of its settings file")
	}
}
