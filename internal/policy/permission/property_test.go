package permission

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// generate nests the two commands "good" and "evil" in valid syntax.
func generate(rng *rand.Rand, depth int) string {
	if depth == 0 {
		return []string{"good", "good a", "good 'b; c'", "good \"$v\"", "evil", "evil a"}[rng.IntN(6)]
	}
	a, b := generate(rng, rng.IntN(depth)), generate(rng, rng.IntN(depth))
	forms := []string{
		a + " && " + b, a + " || " + b, a + " | " + b, a + "; " + b, a + "\n" + b, "( " + a + " )", "{ " + a + "; }",
		"good $( " + a + " )", `good "$( ` + a + ` )"`, "if " + a + "; then " + b + "; fi",
		"for v in a; do " + a + "; done", "case a in a) " + a + ";; esac", "( good <<E\n$( " + a + " )\nE\n)",
		"sh -c '" + strings.ReplaceAll(a, "'", `'\''`) + "'", "command " + generate(rng, 0), "CI=1 " + generate(rng, 0),
	}
	return forms[rng.IntN(len(forms))]
}

func TestRulesFollowTheParts(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		script := generate(rng, 3)
		evil := strings.Contains(script, "evil")
		r := Request{Script: script}
		if d := Decide(policy.Commands{Deny: entries("Bash(evil *)")}, r); (d.Action == Deny) != evil {
			t.Fatalf("deny rule on %q: %+v", script, d)
		}
		d := Decide(policy.Commands{Mode: set(policy.ModeOff), Allow: entries("Bash(good *)")}, r)
		if evil && d.Action == Allow || !evil && d.Action != Allow && strings.Count(script, "<<E") < 2 {
			t.Fatalf("allow rule on %q: %+v", script, d)
		}
		checkInvariants(t, script, uint8(rng.Uint32()))
	}
}

// scramble makes text in which "evil" is probably quoted or commented out, by
// means on which parsers tend to disagree.
func scramble(rng *rand.Rand) string {
	noise := []string{
		" ", " ", " ", "\n", "\n", ";", "'", "'", `"`, `"`, `\`, "\\\n", "#", " #", "$", "$'", "$(", ")", "(", "`", "${v", "}",
		"<<E", "<<'E'", "<<-E", "\nE\n", "\nE", "\t", "\r", "&>/dev/null", ">&2", "&", "|", "!", "good", "good ", "\ngood ",
		" evil ", "\nevil\n", ";evil;", "$(evil)", "`evil`",
	}
	var b strings.Builder
	b.WriteString("good ")
	for range 2 + rng.IntN(8) {
		b.WriteString(noise[rng.IntN(len(noise))])
	}
	return b.String()
}

// The shells are the judge: text that "good *" allows must not start "evil".
func TestAllowedTextRunsNothingElse(t *testing.T) {
	c := policy.Commands{Mode: set(policy.ModeOff), Allow: entries("Bash(good *)")}
	rng := rand.New(rand.NewPCG(3, 4))
	scripts := []string{"evil"} // the control: the harness does notice
	for seen := map[string]bool{}; len(scripts) < 600; {
		script := scramble(rng)
		if !seen[script] && strings.Contains(script, "evil") && Decide(c, Request{Script: script}).Action == Allow {
			seen[script], scripts = true, append(scripts, script)
		}
	}
	for _, shell := range []string{"sh", "bash"} {
		path, err := exec.LookPath(shell)
		if err != nil && shell != "sh" {
			continue
		}
		ran := startsEvil(t, path, scripts)
		if len(ran) != 1 || ran[0] != "evil" {
			t.Errorf("%s ran evil for %q", shell, ran)
		}
	}
}

func startsEvil(t *testing.T, shell string, scripts []string) []string {
	t.Helper()
	dir := t.TempDir()
	driver := "good() { :; }; evil() { : >\"ran.$n\"; }\n"
	for i, script := range scripts {
		driver += fmt.Sprintf("n=%d; (eval '%s'; wait)\n", i, strings.ReplaceAll(script, "'", `'\''`))
	}
	if err := os.WriteFile(filepath.Join(dir, "driver"), []byte(driver+"exit 0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), shell, "driver")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", shell, err, out)
	}
	var ran []string
	for i, script := range scripts {
		if _, err := os.Stat(filepath.Join(dir, fmt.Sprint("ran.", i))); err == nil {
			ran = append(ran, script)
		}
	}
	return ran
}

// checkInvariants holds for any text, under the settings that bits selects.
func checkInvariants(t *testing.T, script string, bits uint8) {
	t.Helper()
	bit := func(n int) bool { return bits>>n&1 == 1 }
	c := policy.Commands{Mode: set(policy.Mode(bits % 3)), NoEscape: set(bit(2)), Excluded: entries("good")}
	r := Request{Script: script, Escape: bit(3), Self: "/bin/deadbolt"}
	if bit(4) {
		r.Unavailable = "no engine"
	}
	if bit(5) {
		c.Allow = entries("Bash(good *)", "Bash(deadbolt *)")
	}
	d := Decide(c, r)
	stricter := c
	stricter.Ask, stricter.Deny = entries("Bash(good a*)"), entries("Bash(evil *)", "Bash(* | sh)")
	for broken, failed := range map[string]bool{
		"an escape ran unasked":       r.Escape && d.Action == Allow,
		"a forbidden escape":          r.Escape && c.NoEscape.Value && d.Action != Deny,
		"left without a rule":         d.Action == Allow && !d.Sandboxed && d.Route != RouteOwn && d.Rule.Value == "",
		"sandboxed without an engine": d.Sandboxed && r.Unavailable != "",
		"auto-allow asked":            d.Sandboxed && c.Mode.Value == policy.ModeAutoAllow && d.Action == Ask,
		"a grant ran unasked":         d.Action == Allow && len(d.Own) > 0 && !listed(d.Own[0], "status why log mode"),
		"silent about leaving":        d.Action != Deny && !d.Sandboxed && !strings.Contains(d.Reason, "outside the sandbox"),
		"unprintable reason":          d.Reason == "" || report.Escape(d.Reason) != d.Reason,
		"more rules allowed more":     Decide(stricter, r).Action > d.Action,
	} {
		if failed {
			t.Fatalf("%s: %q, settings %08b: %+v", broken, script, bits, d)
		}
	}
}

func FuzzDecide(f *testing.F) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 20 {
		f.Add(generate(rng, 3), uint8(rng.Uint32()))
		f.Add(scramble(rng), uint8(rng.Uint32()))
	}
	f.Add("deadbolt allow write ~/x", uint8(0))
	f.Add(`env -u A B=1 timeout -s 9 5 xargs bash -o x -c 'export a=(1) b; find -exec flock f -c "eval x" \;'`, uint8(1))
	f.Fuzz(checkInvariants)
}
