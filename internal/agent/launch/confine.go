package launch

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Needs is what an agent's own process uses beyond what a command may. Paths are
// absolute. Nothing that a later, unconfined run would obey may be writable.
type Needs struct {
	Folders []string // of its state; made if they are missing
	Files   []string // of its state, its login among them; a name may be a pattern
	Read    []string // hidden from commands
	Hosts   []string

	// Expected lists what it tries to write in each run and does without, as patterns.
	// The user is not told of these denials.
	Expected []string

	// Present lists the folders that it insists on, but may not write.
	Present []string

	// BaseURLs names the variables that point it at another host for its model.
	BaseURLs []string

	// Settings lists the user's own files in which a base URL may be set instead.
	Settings []string

	// Keep names the variables that the sandbox would change for a command's tools.
	Keep []string
}

// Under returns the paths of names in dir.
func Under(dir string, names ...string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

// confinement is the sandbox of the agent itself.
type confinement struct {
	flags settings.Flags // what the user adds for it
	start string         // the link through which it is started

	once sync.Once
	env  Env // with which it was started
}

// Confine is Run, with the agent's own process in a second sandbox. The flags add
// to the rules of that one.
func Confine(ctx context.Context, a Agent, args []string, flags settings.Flags) (engine.Exit, error) {
	return run(ctx, &Launch{Agent: a, Args: args, confined: &confinement{flags: flags}})
}

// Confined reports whether the agent's own process is.
func (l *Launch) Confined() bool { return l.confined != nil }

// LoadForAgent returns the rules of the agent's own sandbox.
func (l *Launch) LoadForAgent() (*sandbox.Project, error) {
	needs, extra := l.Needs, l.confined.flags
	for _, dir := range slices.Concat(needs.Folders, needs.Present) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("make a folder for %s's state: %w", l.Agent.Title, err)
		}
	}
	hosts, err := l.modelHosts()
	if err != nil {
		return nil, err
	}
	o := l.Options
	f := &o.Flags
	// In a layer, a command could plant a program for the agent to run, such as ~/.local/bin/git.
	noLayers := []string{`{"sandbox": {"filesystem": {"layers": false}}}`}
	f.Settings, f.Engine = slices.Concat(f.Settings, extra.Settings, noLayers), extra.Engine
	f.AllowWrite, f.DenyWrite = slices.Concat(f.AllowWrite, extra.AllowWrite), slices.Concat(f.DenyWrite, extra.DenyWrite)
	f.AllowRead, f.DenyRead = slices.Concat(f.AllowRead, extra.AllowRead), slices.Concat(f.DenyRead, extra.DenyRead)
	f.AllowHosts = slices.Concat(needs.Hosts, hosts, extra.AllowHosts)
	f.PassEnv = slices.Concat(l.Agent.Secrets, extra.PassEnv)
	o.Agent.Socket, o.Agent.Hide = l.Path(client.Socket), nil
	o.Agent.Write, o.Agent.Read = slices.Concat(needs.Folders, needs.Files), needs.Read
	s, err := sandbox.Load(o)
	if err == nil {
		s.Notices = nil // they were shown at the start
	}
	return s, err
}

func (l *Launch) modelHosts() (hosts []string, err error) {
	for _, name := range l.Needs.BaseURLs {
		value := Env(l.Options.Env).Get(name)
		if host := hostOf(value); host != "" {
			hosts = append(hosts, host)
		} else if value != "" {
			return nil, fmt.Errorf("%s is not a URL such as https://example.com/v1", name)
		}
	}
	// The key is spelt much alike in JSON and TOML.
	comment, baseURL := regexp.MustCompile(`(?m)^\s*(#|//).*`), regexp.MustCompile(`(?i)base_?url"?\s*[=:]\s*["']([^"'\s]+)`)
	for _, path := range l.Needs.Settings {
		text, _ := os.ReadFile(path) // a host that is missed shows as a denial
		for _, match := range baseURL.FindAllSubmatch(comment.ReplaceAll(text, nil), -1) {
			if host := hostOf(string(match[1])); host != "" {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts, nil
}

// hostOf returns the host and port of a URL, or nothing.
func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || strings.ContainsAny(u.Host, "*$") {
		return ""
	}
	if u.Port() != "" {
		return u.Host
	}
	return u.Host + map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
}

func (l *Launch) runConfined(ctx context.Context) (engine.Exit, error) {
	s, err := l.LoadForAgent()
	if err != nil {
		return engine.Exit{}, err
	}
	// A question or a denial on the terminal would land in the agent's own screen.
	var major, minor Relay
	before := l.Needs.linksOut()
	run, err := s.Start(ctx, sandbox.Command{
		Args: []string{l.confined.start}, Text: l.Agent.Name, Agent: l.Agent.Name, Env: l.Env,
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, Interactive: true,
		Ask: func(context.Context, sandbox.Question) sandbox.Answer { return sandbox.Refuse },
		OnDenial: func(d report.Denial) {
			expected := func(pattern string) bool { matches, _ := filepath.Match(pattern, d.Target); return matches }
			d.Remedy = l.remedyForAgent(d.Remedy)
			switch {
			case slices.ContainsFunc(l.Needs.Expected, expected):
			case d.Minor:
				minor.Add(d)
			default:
				major.Add(d)
			}
		},
	})
	if err != nil {
		return engine.Exit{}, err
	}
	exit, err := run.Wait()
	text := major.Take("")
	if exit.Code != 0 {
		text += minor.Take("")
	}
	if text != "" {
		fmt.Fprint(os.Stderr, "deadbolt: of what "+l.Agent.Title+" itself tried (deadbolt log has all):\n"+text)
	}
	return exit, errors.Join(err, l.removePlantedLinks(before))
}

// remedyForAgent turns a grant, which commands would get too, into a flag of confine.
func (l *Launch) remedyForAgent(r report.Remedy) report.Remedy {
	flag := map[report.GrantKind]string{
		report.GrantHost: "--allow-host", report.GrantWrite: "--allow-write", report.GrantRead: "--allow-read", report.GrantEnv: "--env",
	}[r.Grant]
	if flag == "" || r.Create != "" {
		return r
	}
	command := "deadbolt confine"
	for _, value := range r.Values {
		command += " " + flag + " " + report.Quote(value)
	}
	return report.Advise(command + " " + l.Agent.Name)
}

// startAgent is called from the agent's sandbox before the agent runs there. That
// shows the socket to be within its reach, and what the sandbox has set.
func (l *Launch) startAgent(_ context.Context, r remote.Request) (remote.Process, error) {
	err := errors.New(l.Agent.Title + " has been started already")
	l.confined.once.Do(func() {
		env := Env(r.Env).Without(l.Needs.Keep...)
		for _, name := range l.Needs.Keep {
			if value, set := l.Env.Lookup(name); set {
				env = append(env, name+"="+value)
			}
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.confined.env = env
		err = Become(env, append([]string{l.Program.Path}, l.Args...)...)
	})
	return nil, err
}

// unconfinedEnv returns what env would be had the agent not been confined: without
// the proxy, certificates and stand-ins of its sandbox, which the session sets anew.
func (l *Launch) unconfinedEnv(env Env) Env {
	l.mu.Lock()
	started := l.confined.env
	l.mu.Unlock()
	var plain Env
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.Contains(started, entry) {
			plain = append(plain, entry) // the agent has set it
		} else if value, set := l.Env.Lookup(name); set {
			plain = append(plain, name+"="+value)
		}
	}
	return plain.Without(l.confined.flags.PassEnv...)
}

// leaveConfined runs what the rules let out with nobody asked, such as `deadbolt
// status`. Of the agent's request it takes only the text, the folder and the streams.
func (l *Launch) leaveConfined(ctx context.Context, s *sandbox.Project, r remote.Request, text string) (remote.Process, error) {
	env := Env(l.Options.Env).Without(l.Agent.Secrets...)
	run, err := approve.Start(ctx, s, approve.Command{
		Request: approve.Request{Script: text, Dir: r.Dir, Env: env, Flags: l.Options.Flags},
		With:    sandbox.Command{Files: r.Files[:3], Explain: r.Files[2], Agent: l.Agent.Name},
	})
	if err != nil {
		return nil, err
	}
	return run, nil
}
