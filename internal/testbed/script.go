package testbed

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// Commands maps the names of script commands to their code.
type Commands = map[string]func(ts *testscript.TestScript, neg bool, args []string)

type bedKey struct{}

// Of returns the bed of a running script.
func Of(ts *testscript.TestScript) *Bed { return ts.Value(bedKey{}).(*Bed) }

// HostOf returns a host that the script has started.
func HostOf(ts *testscript.TestScript, label string) *Host {
	h := Of(ts).hosts[label]
	if h == nil {
		ts.Fatalf("no host %s has been started", label)
	}
	return h
}

// Scripts runs the .txtar files of dir in parallel, each in its own Bed, with
// the commands that docs/testing.md lists and those in extra.
func Scripts(t *testing.T, dir string, extra Commands) {
	s, err := currentSuite()
	Must(t, err)
	root, err := os.MkdirTemp(s.dir, "")
	Must(t, err)
	commands := Commands{
		"deadbolt": scriptDeadbolt, "exits": scriptExits, "term": scriptTerm,
		"needs": positive(0, func(ts *testscript.TestScript, args []string) { Needs(Of(ts).t, args...) }),
		"slow":  positive(0, func(ts *testscript.TestScript, _ []string) { Slow(Of(ts).t) }),
		"await": positive(1, scriptAwait), "expand": positive(1, scriptExpand), "tree": positive(1, scriptTree),
		"capture": positive(1, scriptCapture),
		"host":    positive(1, scriptHost), "gitrepo": positive(2, scriptGitRepo), "serve": positive(2, scriptServe),
		"echoserver": positive(2, scriptEchoServer), "resolve": positive(2, scriptResolve),
		"requests": positive(1, scriptRequests), "queries": positive(0, scriptQueries), "reached": scriptReached,
	}
	maps.Copy(commands, extra)
	testscript.Run(t, testscript.Params{
		Dir: dir, WorkdirRoot: root, Cmds: commands, Condition: condition, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			b := newBed(env.T().(testing.TB), env.WorkDir)
			env.Values[bedKey{}], env.Cd = b, b.Project
			env.Vars = append(env.Vars, b.Env...)
			return nil
		},
	})
}

// positive adapts a command that cannot be negated and has some arguments.
func positive(least int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if neg || len(args) < least {
			ts.Fatalf("want no ! and at least %d arguments", least)
		}
		run(ts, args)
	}
}

// run runs a program and says how it ended, as "0" or "SIGTERM".
func run(ts *testscript.TestScript, name string, args []string) string {
	err := ts.Exec(name, args...)
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return ending(failed.ProcessState)
	}
	ts.Check(err)
	return "0"
}

func ending(state *os.ProcessState) string {
	code, sig := exitOf(state)
	if sig != 0 {
		return unix.SignalName(sig)
	}
	return strconv.Itoa(code)
}

// scriptDeadbolt does not let "! deadbolt run" pass for a sandbox that never
// started.
func scriptDeadbolt(ts *testscript.TestScript, neg bool, args []string) {
	switch end := run(ts, "deadbolt", args); {
	case neg && end == "0":
		ts.Fatalf("unexpected success")
	case neg && end == "125" && len(args) > 0 && args[0] == "run":
		ts.Fatalf("deadbolt itself failed; to expect that, write: exits 125 deadbolt run")
	case !neg && end != "0":
		ts.Fatalf("deadbolt ended with %s", end)
	}
}

func scriptExits(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: exits STATUS|SIGNAL PROGRAM [ARG...]")
	}
	if end := run(ts, args[1], args[2:]); (end == args[0]) == neg {
		ts.Fatalf("%s ended with %s", args[1], end)
	}
}

func scriptAwait(ts *testscript.TestScript, args []string) {
	re := multiline(strings.Join(args[1:], " "))
	if !eventually(func() bool {
		content, err := os.ReadFile(ts.MkAbs(args[0]))
		return err == nil && re.Match(content)
	}) {
		ts.Fatalf("timed out")
	}
}

func scriptExpand(ts *testscript.TestScript, args []string) {
	for _, name := range args {
		text := regexp.MustCompile(`\$\{\w+\}|\$\w+`).ReplaceAllStringFunc(ts.ReadFile(name), func(ref string) string {
			if value := ts.Getenv(strings.Trim(ref, "${}")); value != "" {
				return value
			}
			return ref
		})
		ts.Check(writeFile(ts.MkAbs(name), text, 0o644))
	}
}

func scriptTree(ts *testscript.TestScript, args []string) {
	for _, dir := range args {
		text, err := tree(ts.MkAbs(dir))
		ts.Check(err)
		fmt.Fprint(ts.Stdout(), text)
	}
}

func scriptCapture(ts *testscript.TestScript, args []string) {
	ts.Setenv(args[0], strings.TrimSuffix(ts.ReadFile("stdout"), "\n"))
}

// variable names the script variable of a host.
func variable(label string) string { return strings.NewReplacer(".", "_", "-", "_").Replace(label) }

func scriptHost(ts *testscript.TestScript, args []string) {
	start := Of(ts).Host
	if args[0] == "-6" {
		start, args = Of(ts).Host6, args[1:]
	}
	for _, label := range args {
		h := start(label)
		ts.Setenv(variable(label), h.Name)
		ts.Setenv(variable(label)+"_addr", h.Addr.String())
	}
}

func scriptGitRepo(ts *testscript.TestScript, args []string) {
	dir := HostOf(ts, args[0]).Git(args[1])
	ts.Setenv(variable(strings.TrimSuffix(filepath.Base(dir), ".git"))+"_git", dir)
}

func scriptServe(ts *testscript.TestScript, args []string) {
	HostOf(ts, args[0]).Mux.Handle("/", http.FileServer(http.Dir(ts.MkAbs(args[1]))))
}

func scriptEchoServer(ts *testscript.TestScript, args []string) {
	port, err := strconv.Atoi(args[1])
	ts.Check(err)
	endpoint := HostOf(ts, args[0]).TCP(port, func(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) })
	ts.Setenv(variable(args[0])+"_"+args[1], endpoint)
}

func scriptResolve(ts *testscript.TestScript, args []string) {
	list := func(label string, addr netip.Addr) string { return Of(ts).Resolve(label, addr) }
	if args[0] == "-hosts" {
		list, args = Of(ts).EtcHosts, args[1:]
	}
	addr, err := netip.ParseAddr(args[len(args)-1])
	ts.Check(err)
	ts.Setenv(variable(args[0]), list(args[0], addr))
}

func scriptRequests(ts *testscript.TestScript, args []string) {
	out := ts.Stdout()
	for _, r := range HostOf(ts, args[len(args)-1]).Requests() {
		fmt.Fprintln(out, r.Method, r.URL)
		if args[0] == "-v" {
			for name, values := range r.Header {
				fmt.Fprintf(out, "  %s: %s\n", name, strings.Join(values, ", "))
			}
			fmt.Fprintf(out, "  %q\n", r.Body)
		}
	}
}

func scriptQueries(ts *testscript.TestScript, _ []string) {
	fmt.Fprint(ts.Stdout(), strings.Join(append(Of(ts).Queries(), ""), "\n"))
}

func scriptReached(ts *testscript.TestScript, neg bool, args []string) {
	for _, label := range args {
		if n := HostOf(ts, label).Connections(); (n > 0) == neg {
			ts.Fatalf("%s has had %d connections", label, n)
		}
	}
}
