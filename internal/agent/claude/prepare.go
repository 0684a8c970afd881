package claude

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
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
	values := envOf(u.home)
	maps.Copy(values, envOf(u.flag))
	maps.DeleteFunc(values, func(name, _ string) bool {
		return name == "HOME" || name == "TMPDIR" || name == "CLAUDE_CONFIG_DIR" || strings.HasPrefix(name, "XDG_")
	})
	return values
}

// prepare fills the folder, and points Claude Code at it.
func (r *run) prepare(ctx context.Context) (err error) {
	if r.args, err = parseArguments(r.Args); err != nil {
		return err
	}
	if strings.Contains(r.Path(), " -") {
		return fmt.Errorf("%s has \" -\" in its path, where Claude Code would split it: set XDG_STATE_HOME to another folder", report.Escape(r.Dirs.State))
	}
	r.Interactive, r.config = r.Interactive && !r.args.print, configDir(r.Dirs)
	user, err := r.readUserSettings()
	if err != nil {
		return err
	}
	own := r.Env.With(user.env())
	if err := r.pin(user, own); err != nil {
		return err
	}
	s, err := r.Survey()
	if err != nil {
		return err
	}
	r.Notices = append(r.Notices, blanketAsks(s.Policy.Commands)...)
	proj, err := readProject(s.Dirs, s.Settings.Files)
	if err != nil {
		return err
	}
	// The prefix has to be a bare path: Claude Code starts MCP servers through it
	// without splitting off arguments.
	r.prefix = r.Handle(client.Shell, r.runScript)
	fixed := map[string]string{prefixVariable: r.prefix, "CLAUDE_CODE_SHELL": r.shell, "CLAUDE_CODE_TMPDIR": r.temp, ripgrepVariable: "0"}
	// Claude Code's program is ripgrep when it is started under that name.
	r.ConfineSearch(r.shell, "-fc", `exec -a rg "$0" "$@"`, r.Program.Path)
	o := overlay{hook: launch.Hook(r.Launch, r.answer), pending: r.Path(pendingFile), env: r.pinVariables(proj, own, fixed)}
	args := []string{"--plugin-dir=" + writePlugin(r.Launch)}
	if r.judgePrograms(proj) {
		args, o.deny, o.ask = append(args, "--setting-sources=user"), proj.deny, proj.ask
	}
	merged, err := o.apply(user.flag, user.anchor)
	if err != nil {
		return fmt.Errorf("--settings: %w", err)
	}
	file := r.WriteFile("settings.json", string(launch.JSON(merged)))
	if user.source != "" {
		if err := r.checkSettings(ctx, file); err != nil {
			return err
		}
	}
	if r.notices = r.Notices; r.Interactive {
		r.Notices = nil // the hook shows them, once the screen has been cleared
	}
	r.Defer(r.suggestResume)
	r.Args, r.Env = slices.Concat([]string{"--settings=" + file}, args, r.args.rest), r.Env.With(fixed)
	return nil
}

func lines(notices []string) string {
	var b strings.Builder
	for _, notice := range notices {
		b.WriteString("deadbolt: " + notice + "\n")
	}
	return b.String()
}

func (r *run) readUserSettings() (userSettings, error) {
	u := userSettings{flag: object{}, anchor: r.Dirs.Project, source: r.args.settings}
	// Loading deadbolt's settings reports a fault in this file, with its line.
	u.home, _ = readObject(filepath.Join(r.config, "settings.json"))
	if u.source == "" {
		return u, nil
	}
	var err error
	if strings.HasPrefix(strings.TrimSpace(u.source), "{") {
		u.flag, err = launch.ParseDocument("--settings", []byte(u.source))
		return u, err
	}
	if u.flag, err = readObject(u.source); err != nil {
		return u, fmt.Errorf("--settings: %w", err)
	}
	if info, err := os.Stat(u.source); err != nil || !info.Mode().IsRegular() || strings.HasPrefix(u.source, "/dev/") {
		u.source = string(launch.JSON(u.flag)) // a pipe can be read only once
		return u, nil
	}
	u.source, err = filepath.Abs(u.source)
	u.anchor = filepath.Dir(u.source)
	return u, err
}

// pin fixes what the hook and the prefix will go by. own is the environment as
// the user's settings leave it.
func (r *run) pin(user userSettings, own launch.Env) (err error) {
	if other := own.Get(prefixVariable); other != "" && filepath.Base(other) != client.Link(r.Agent.Name, client.Shell) {
		return fmt.Errorf("%s is set to %s, and Claude Code takes only one prefix, which has to be deadbolt's: unset it", prefixVariable, report.Quote(other))
	}
	if r.shell, err = findShell(own); err != nil {
		return err
	}
	if r.temp, err = r.Temp(cmp.Or(own.Get("CLAUDE_CODE_TMPDIR"), own.Get("TMPDIR"))); err != nil {
		return err
	}
	for name, value := range user.env() { // such as SSL_CERT_FILE, which libraries read for themselves
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("env.%s in your settings: %w", report.Escape(name), err)
		}
	}
	r.Options.Env = own
	r.Needs, r.Notes = r.needs(), launch.Under(r.config, "plans", "projects", "agent-memory")
	// A Claude Code that a command starts must not take this run's for its own.
	r.Private = []string{prefixVariable, "CLAUDE_CODE_TMPDIR", ripgrepVariable}

	flags := &r.Options.Flags
	flags.AllowWrite = r.args.addDirs
	// All of these run outside the sandbox, or are sourced by what does.
	flags.DenyWrite = slices.Concat(flags.DenyWrite, []string{r.shell}, launch.Under(r.config, "shell-snapshots", "session-env"))
	if r.config != filepath.Join(r.Dirs.Home, ".claude") { // which is a protected name
		r.Options.Agent.ReadOnly = append(r.Options.Agent.ReadOnly, r.config)
	}
	if file := own.Get("CLAUDE_ENV_FILE"); file != "" {
		flags.DenyWrite = append(flags.DenyWrite, file)
	}
	if user.source != "" {
		flags.Settings = append(flags.Settings, user.source)
	}
	if len(r.args.allow)+len(r.args.deny) > 0 {
		rules := map[string][]string{"allow": append([]string{}, r.args.allow...), "deny": append([]string{}, r.args.deny...)}
		flags.Settings = append(flags.Settings, string(launch.JSON(object{"permissions": launch.JSON(rules)})))
	}
	if slices.ContainsFunc([]object{user.home, user.flag}, func(o object) bool { return string(o["disableAllHooks"]) == "true" }) {
		r.Notices = append(r.Notices, "your disableAllHooks is overridden, since deadbolt decides in a hook: your other hooks run too")
	}
	return nil
}

// blanketAsks warns of the rules that undo auto-allow, since in Claude Code a
// hook's approval does not outrank an ask rule.
func blanketAsks(c policy.Commands) (notices []string) {
	for _, rule := range c.Ask {
		// Claude Code does not read deadbolt's own files.
		own := strings.TrimPrefix(filepath.Base(filepath.Dir(rule.Source.File)), ".") == "deadbolt"
		blanket := rule.Value == "Bash" || rule.Value == "Bash(*)"
		if c.Mode.Value == policy.ModeAutoAllow && blanket && !own {
			notices = append(notices, "Claude Code will ask about every command, because of the ask rule "+rule.Value+
				" ("+report.Escape(rule.Source.String())+"): remove it for auto-allow to work")
		}
	}
	return notices
}

// pinVariables returns the variables for the flag scope: the fixed ones, and
// the user's own values for those that the project must not set. Settings
// cannot unset a variable, only blank it.
func (r *run) pinVariables(proj projectSettings, own launch.Env, fixed map[string]string) map[string]string {
	env := maps.Clone(fixed)
	// These would turn hooks off, or lead commands past the prefix.
	for _, name := range []string{"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_USE_POWERSHELL_TOOL"} {
		env[name], r.Private = "", append(r.Private, name)
	}
	for _, name := range proj.steering {
		value, set := own.Lookup(name)
		if !set {
			r.Private = append(r.Private, name)
		}
		if !set && name == "ZDOTDIR" {
			value = own.Get("HOME") // blank, it would mean the root folder
		}
		if name == "PATH" {
			value = r.Env.Get(name) // with the confined rg
		}
		env[name] = value
	}
	if len(proj.steering) > 0 {
		r.Notices = append(r.Notices, "ignoring this project's env for "+report.Escape(strings.Join(proj.steering, ", "))+
			", which would apply outside the sandbox too")
	}
	return env
}

// judgePrograms decides about a project that would have Claude Code run
// programs of its choice, any of which could undo the sandbox. Claude Code asks
// the user about that, except where it shows no dialogs.
func (r *run) judgePrograms(proj projectSettings) (skip bool) {
	if len(proj.programs) == 0 {
		return false
	}
	list := report.Escape(strings.Join(proj.programs, ", "))
	if r.Interactive || r.args.sources || folderTrusted(r.Dirs, r.config) {
		r.Notices = append(r.Notices, "what this project has Claude Code start runs outside the sandbox: "+list)
		return false
	}
	r.Notices = append(r.Notices, "Claude Code will not load this project's configuration, CLAUDE.md included: "+
		"you have not trusted the folder, and it would run programs outside the sandbox ("+list+")\n"+
		"  to allow it: start `deadbolt claude` here on a terminal once, or add --setting-sources user,project,local")
	return true
}
