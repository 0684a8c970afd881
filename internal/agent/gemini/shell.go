package gemini

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// guard starts each command of the model or the user.
const guard = "shopt -u promptvars nullglob extglob nocaseglob dotglob;"

// runShell is Gemini's bash. A call that has neither sign of a command is a hook or an
// MCP server, which the user configured.
func runShell(ctx context.Context, l *launch.Launch, r remote.Request) (remote.Process, error) {
	script := launch.ShellCall(shell.Find(), r.Args)
	_, marked := launch.Env(r.Env).Lookup("GEMINI_CLI_IN_SHELL")
	text, guarded := strings.CutPrefix(script.Text, guard)
	if !guarded && !marked {
		env := l.HelperEnv(r.Env).With(map[string]string{shimVariable: "1"})
		return nil, launch.Become(env, append([]string{shell.Find()}, r.Args...)...)
	}
	var jobs string
	if script.Text, jobs = unwrap(text); jobs != "" {
		listNoJobs(l, jobs)
	}
	return l.Gate(ctx, r, script)
}

// unwrap takes a command out of the script with which Gemini lists its background jobs
// in a file, and returns the name of that file's folder.
func unwrap(text string) (command, folder string) {
	wrapper := regexp.MustCompile(`(?s)^ _bgpids_file=[^\n]*/(gemini-shell-\w+)/[^\n]*\n\(\n *trap [^\n]* EXIT\n(.*)\n\)\n__code=\$\?\nexit \$__code$`)
	if match := wrapper.FindStringSubmatch(text); match != nil {
		return match[2], match[1]
	}
	return text, ""
}

// listNoJobs leaves the list empty, since the session's process numbers mean nothing
// outside. If that fails, Gemini only complains of the missing file.
func listNoJobs(l *launch.Launch, folder string) {
	temp := os.TempDir()
	if l.Confined() {
		temp = l.Dirs.Temp
	}
	root, err := os.OpenRoot(temp)
	if err != nil {
		return
	}
	defer root.Close()
	if f, err := root.OpenFile(filepath.Join(folder, "bgpids.tmp"), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		f.Close()
	}
}
