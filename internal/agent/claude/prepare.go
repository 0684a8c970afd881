package claude

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// userSettings is what the user, as opposed to the project, has told Claude Code.
type userSettings struct {
	flag   object // from --settings
	anchor string // the folder to which its paths are relative
	source string // the same, as deadbolt's loader takes it
	home   object // from the configuration folder
}

// env returns the variables that the user's settings set, but for those that
// would move deadbolt's folders from where its other commands find them.
func (u userSettings) env() map[string]string {
	values := u.home.env()
	maps.Copy(values, u.flag.env())
	maps.DeleteFunc(values, func(name, _ string) bool {
		return name == "HOME" || name == "TMPDIR" || name == "CLAUDE_CONFIG_DIR" || strings.HasPrefix(name, "XDG_")
	})
	return values
}

// prepare fills the folder and returns the command that starts the client.
func (l *launcher) prepare(ctx context.Context, f folder) (*exec.Cmd, error) {
	if strings.Contains(string(f), " -") {
		return nil, fmt.Errorf("%s has \" -\" in its path, where Claude Code would split it: set XDG_STATE_HOME to another folder", report.Escape(l.site.State))
	}
	user, err := l.readUserSettings()
	if err != nil {
		return nil, err
	}
	own := l.env.with(user.env())
	p, err := l.pin(user, own)
	if err != nil {
		return nil, err
	}
	proj, err := l.survey(&p, own)
	if err != nil {
		return nil, err
	}
	args := []string{"--settings=" + f.path(settingsFile), "--plugin-dir=" + f.path(pluginDir)}
	fixed := map[string]string{prefixVariable: f.path(ShellLink), "CLAUDE_CODE_SHELL": p.Shell, "CLAUDE_CODE_TMPDIR": p.Temp}
	o := overlay{hook: f.path(HookLink), env: pinVariables(&p, proj, own, fixed)}
	if l.judgePrograms(&p, proj) {
		args, o.deny, o.ask = append(args, "--setting-sources=user"), proj.deny, proj.ask
	}
	merged, err := o.apply(user.flag, user.anchor)
	if err != nil {
		return nil, fmt.Errorf("--settings: %w", err)
	}
	if err := errors.Join(writeJSON(f.path(settingsFile), merged), writeJSON(f.path(pinsFile), p), writePlugin(f.path(pluginDir))); err != nil {
		return nil, err
	}
	if user.source != "" {
		if err := l.client.checkSettings(ctx, f.path(settingsFile), f.path(ShellLink)); err != nil {
			return nil, err
		}
	}
	if !l.interactive() { // otherwise the hook shows them, once the screen has been cleared
		fmt.Fprint(os.Stderr, lines(p.Notices))
	}
	cmd := exec.Command(l.client.path, append(args, l.args.rest...)...)
	cmd.Env = l.env.with(fixed)
	return cmd, nil
}

func lines(notices []string) string {
	var b strings.Builder
	for _, notice := range notices {
		b.WriteString("deadbolt: " + notice + "\n")
	}
	return b.String()
}

func (l *launcher) readUserSettings() (userSettings, error) {
	u := userSettings{flag: object{}, anchor: l.site.Project, source: l.args.settings}
	// Loading deadbolt's settings reports a fault in this file, with its line.
	u.home, _ = readObject(filepath.Join(configDir(l.site), "settings.json"))
	if u.source == "" {
		return u, nil
	}
	var err error
	if strings.HasPrefix(strings.TrimSpace(u.source), "{") {
		u.flag, err = parseObject("--settings", []byte(u.source))
		return u, err
	}
	if u.flag, err = readObject(u.source); err != nil {
		return u, fmt.Errorf("--settings: %w", err)
	}
	if info, err := os.Stat(u.source); err != nil || !info.Mode().IsRegular() || strings.HasPrefix(u.source, "/dev/") {
		u.source = string(encode(u.flag)) // a pipe can be read only once
		return u, nil
	}
	u.source, err = filepath.Abs(u.source)
	u.anchor = filepath.Dir(u.source)
	return u, err
}

// pin fixes what the hook and the prefix will go by. own is the environment as
// the user's settings leave it.
func (l *launcher) pin(user userSettings, own environment) (p pins, err error) {
	if other := own.get(prefixVariable); other != "" && filepath.Base(other) != ShellLink {
		return p, fmt.Errorf("%s is set to %s, and Claude Code takes only one prefix, which has to be deadbolt's: unset it", prefixVariable, report.Quote(other))
	}
	p = pins{Version: pinsVersion, Project: l.site.Project, Config: configDir(l.site), AllowWrite: l.args.addDirs}
	if p.Shell, err = findShell(own); err != nil {
		return p, err
	}
	if p.Temp, err = makeTemp(own); err != nil {
		return p, err
	}
	p.Secrets = toolenv.Withheld(own, &policy.Policy{})
	p.Env = own.without(p.Secrets...)
	// All of these run outside the sandbox, or are sourced by what does.
	p.DenyWrite = []string{l.client.path, p.Shell, filepath.Join(p.Config, "shell-snapshots"), filepath.Join(p.Config, "session-env")}
	if p.Config != filepath.Join(l.site.Home, ".claude") { // which is a protected name
		p.DenyWrite = append(p.DenyWrite, p.Config)
	}
	if file := own.get("CLAUDE_ENV_FILE"); file != "" {
		p.DenyWrite = append(p.DenyWrite, file)
	}
	if user.source != "" {
		p.Settings = append(p.Settings, user.source)
	}
	if len(l.args.allow)+len(l.args.deny) > 0 {
		rules := map[string][]string{"allow": append([]string{}, l.args.allow...), "deny": append([]string{}, l.args.deny...)}
		p.Settings = append(p.Settings, string(encode(object{"permissions": encode(rules)})))
	}
	if slices.ContainsFunc([]object{user.home, user.flag}, func(o object) bool { return string(o["disableAllHooks"]) == "true" }) {
		p.Notices = append(p.Notices, "your disableAllHooks is overridden, since deadbolt decides in a hook: your other hooks run too")
	}
	return p, nil
}

// survey loads the settings as each command will, so that a fault in them or in
// the host stops the launch and not the first command.
func (l *launcher) survey(p *pins, own environment) (projectSettings, error) {
	options := p.options(own)
	options.Interactive = l.interactive()
	s, err := sandbox.Load(options)
	if err != nil {
		return projectSettings{}, err
	}
	if err := p.checkHost(s); err != nil {
		return projectSettings{}, err
	}
	return readProject(s.Site, s.Settings.Files)
}

// pinVariables returns the variables for the flag scope: the fixed ones, and
// the user's own values for those that the project must not set. Settings
// cannot unset a variable, only blank it.
func pinVariables(p *pins, proj projectSettings, own environment, fixed map[string]string) map[string]string {
	env := maps.Clone(fixed)
	// These would turn hooks off, or lead commands past the prefix.
	for _, name := range []string{"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_USE_POWERSHELL_TOOL"} {
		env[name], p.Blanked = "", append(p.Blanked, name)
	}
	for _, name := range proj.steering {
		value, set := own.lookup(name)
		if !set {
			p.Blanked = append(p.Blanked, name)
		}
		if !set && name == "ZDOTDIR" {
			value = own.get("HOME") // blank, it would mean the root folder
		}
		env[name] = value
	}
	if len(proj.steering) > 0 {
		p.Notices = append(p.Notices, "ignoring this project's env for "+report.Escape(strings.Join(proj.steering, ", "))+
			", which would apply outside the sandbox too")
	}
	return env
}

// judgePrograms decides about a project that would have Claude Code run
// programs of its choice, any of which could undo the sandbox. Claude Code asks
// the user about that, except where it shows no dialogs.
func (l *launcher) judgePrograms(p *pins, proj projectSettings) (skip bool) {
	if len(proj.programs) == 0 {
		return false
	}
	list := report.Escape(strings.Join(proj.programs, ", "))
	if l.interactive() || l.args.sources || folderTrusted(l.site, p.Config) {
		p.Notices = append(p.Notices, "what this project has Claude Code start runs outside the sandbox: "+list)
		return false
	}
	p.Notices = append(p.Notices, "Claude Code will not load this project's configuration, CLAUDE.md included: "+
		"you have not trusted the folder, and it would run programs outside the sandbox ("+list+")\n"+
		"  to allow it: start `deadbolt claude` here on a terminal once, or add --setting-sources user,project,local")
	return true
}
