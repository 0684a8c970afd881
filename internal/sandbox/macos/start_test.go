//go:build darwin || linux

package macos

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func TestCommandGetsItsBytesAndStatus(t *testing.T) {
	b := newBed(t, `printf '%s|' "$@" "$ODD" "$(pwd -P)"; echo err >&2; exit 65`)
	b.spec.Args = append(b.spec.Args, "name", "", "-f", "a\n\xff b")
	b.spec.Env = append(b.spec.Env, "ODD=\xfe=")
	out, exit := b.run(t)
	if want := "|-f|a\n\xff b|\xfe=|" + b.spec.Dir + "|err\n"; out != want || exit.Code != 65 || exit.Signal != 0 {
		t.Errorf("got %q and %+v, want %q and status 65", out, exit, want)
	}
}

func TestEnvironment(t *testing.T) {
	b := newBed(t, "")
	b.spec.Args = []string{"env"}
	b.spec.Env = append(b.spec.Env, "HTTPS_PROXY=stale", "JAVA_TOOL_OPTIONS=-Da=b")
	out, _ := b.run(t)
	want := []string{
		"PATH=/usr/bin:/bin", "HTTPS_PROXY=http://" + b.token + "@" + b.proxy,
		"JAVA_TOOL_OPTIONS=-Dhttps.proxy=" + b.proxy + " -Djava.net.preferIPv4Stack=true", "DIRHELPER_USER_DIR_SUFFIX=deadbolt." + b.spec.Dirs.ID(),
	}
	if got := strings.Split(strings.TrimSpace(out), "\n"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if len(b.token) < 20 || !strings.HasPrefix(b.proxy, "127.0.0.1:") {
		t.Errorf("the proxy is on %s with the token %q", b.proxy, b.token)
	}
}

func TestOnlyAStrangerNeedsThePassword(t *testing.T) {
	b := newBed(t, role("client")+"; exec sleep 120")
	p := b.start(t)
	expectLine(t, b.out, "proxy of 0 password false")
	stranger, err := net.Dial("tcp4", b.proxy)
	must(t, err)
	defer stranger.Close()
	expectLine(t, bufio.NewReader(stranger), "proxy of 0 password true")

	must(t, p.Kill())
	wait(t, p)
	if _, err := p.(*process).listener.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the proxy's port outlives the command: %v", err)
	}
}

func expectLine(t *testing.T, r *bufio.Reader, want string) {
	t.Helper()
	if got, err := r.ReadString('\n'); strings.TrimSpace(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func TestOwnServersAreReachedDirectly(t *testing.T) {
	b := newBed(t, "echo $no_proxy")
	b.spec.Policy.Network.LocalBinding.Value = true
	if out, _ := b.run(t); out != "localhost\n" {
		t.Errorf("no_proxy is %q", out)
	}
}

func TestOnlyListedDescriptorsAreOpen(t *testing.T) {
	b := newBed(t, `for n in 0 1 2 3 4 5 6 7 8 9; do if (true >&$n); then echo $n >&4; fi; done`)
	out, err := os.Create(b.spec.Dir + "/out")
	must(t, err)
	defer out.Close()
	b.spec.Files = []*os.File{nil, out, nil, nil, out}
	wait(t, b.start(t))
	if got, _ := os.ReadFile(out.Name()); string(got) != "1\n4\n" {
		t.Errorf("open descriptors: %q", got)
	}
}

func TestCommandThatCannotStart(t *testing.T) {
	b := newBed(t, "")
	must(t, os.WriteFile(b.spec.Dir+"/plain", nil, 0o644))
	for _, c := range []struct {
		args     []string
		cause    string
		notFound bool
	}{
		{[]string{"no-such-program"}, "command not found", true},
		{[]string{"./plain"}, "permission denied", false},
		{[]string{"true", strings.Repeat("x", 4<<20)}, "argument list too long", false},
		{[]string{"true", "a\x00b"}, "invalid argument", false},
	} {
		b.spec.Args = c.args
		var failed *engine.ExecError
		if _, err := b.sys.start(b.spec); !errors.As(err, &failed) || failed.Cause != c.cause || failed.NotFound != c.notFound {
			t.Errorf("%.20q: got %v, want %q", c.args, err, c.cause)
		}
	}
	b.spec.Args, b.spec.Dir = []string{"true"}, b.spec.Dir+"/gone"
	if _, err := b.sys.start(b.spec); err == nil || !strings.Contains(err.Error(), "/gone: no such file") {
		t.Errorf("in a missing folder: %v", err)
	}
}

func TestScriptWithoutInterpreterLineOnOwnPath(t *testing.T) {
	b := newBed(t, "")
	must(t, os.WriteFile(b.spec.Dir+"/tool", []byte("echo tool $1\n"), 0o755))
	b.spec.Args, b.spec.Env = []string{"tool", "x"}, []string{"PATH=/nowhere:" + b.spec.Dir}
	if out, _ := b.run(t); out != "tool x\n" {
		t.Errorf("got %q", out)
	}
}

func TestRefusals(t *testing.T) {
	b := newBed(t, "echo > ran")
	for want, edit := range map[string]func(*system, *policy.Policy){
		"no engine landlock": func(_ *system, p *policy.Policy) { p.Engine.Name.Value = "landlock" },
		"lacks /nowhere":     func(sys *system, _ *policy.Policy) { sys.sandboxExec = "/nowhere" },
		"cannot enforce":     func(_ *system, p *policy.Policy) { p.Files.DenyRead = []policy.PathRule{{Base: "/a\nb"}} },
	} {
		sys, spec, p := b.sys, b.spec, *b.spec.Policy
		edit(&sys, &p)
		spec.Policy = &p
		spec.Final = finalOf(&spec)
		_, startErr := sys.start(spec)
		_, describeErr := sys.describe(&p)
		expectUnavailable(t, b, startErr, want)
		expectUnavailable(t, b, describeErr, want)
	}
}

func expectUnavailable(t *testing.T, b *bed, err error, want string) {
	t.Helper()
	var unavailable *engine.UnavailableError
	if !errors.As(err, &unavailable) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
	if _, err := os.Stat(b.spec.Dir + "/ran"); err == nil {
		t.Error("the command ran")
	}
}

func TestDescribeNamesWhatASettingWeakens(t *testing.T) {
	b := newBed(t, "")
	for _, binding := range []bool{false, true} {
		b.spec.Policy.Network.LocalBinding.Value = binding
		info, err := b.sys.describe(b.spec.Policy)
		must(t, err)
		if info.Name != "seatbelt" || strings.Contains(fmt.Sprint(info.Weaker), "allowLocalBinding") != binding {
			t.Errorf("with allowLocalBinding %v: %+v", binding, info)
		}
	}
}

func TestDeathBySignal(t *testing.T) {
	b := newBed(t, "echo $$; exec sleep 120")
	p := b.start(t)
	readPID(t, b.out)
	must(t, p.Signal(syscall.SIGTERM))
	if exit := wait(t, p); exit.Signal != syscall.SIGTERM || len(exit.Leftover) != 0 {
		t.Errorf("got %+v", exit)
	}
}
