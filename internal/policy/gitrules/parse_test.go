package gitrules

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Versions of git differ in whether they keep a tab inside a value.
var spaces = strings.NewReplacer("\t", " ", "\r", " ")

func TestParserAgreesWithGit(t *testing.T) {
	testbed.Needs(t, "git")
	pieces := []string{
		"[a]", "[A.b]", `[a "B.c"]`, `[a.b  "\"\x"]`, `[a ""]`, "\n", "\n", "\n", "\r\n", "\nk=", "\nK-1 = ", "\nk\n", "v", "v",
		" ", "\t", "\r", `"`, `""`, `" #"`, "\\\n", `\\`, `\n`, `\`, "#", ";", "[", "]", "=", "\xff", "\f",
	}
	random, accepted := rand.New(rand.NewPCG(1, 2)), 0
	for range 400 {
		text := pieces[random.IntN(5)] + "k="
		for range random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		git := exec.Command("git", "config", "--file", "-", "--list", "--null")
		git.Stdin, git.Dir, git.Env = strings.NewReader(text), "/", []string{"GIT_CONFIG_NOSYSTEM=1"}
		want, gitErr := git.Output()
		entries, err := parse([]byte(text))
		if (err == nil) != (gitErr == nil) {
			t.Errorf("%q: got %v, git has %v", text, err, gitErr)
		}
		if err != nil {
			continue
		}
		accepted++
		var got strings.Builder
		for _, e := range entries {
			if got.WriteString(e.key()); !e.bare {
				got.WriteString("\n" + e.value)
			}
			got.WriteByte(0)
		}
		if spaces.Replace(got.String()) != spaces.Replace(string(want)) {
			t.Errorf("%q: got %q, git has %q", text, got.String(), want)
		}
	}
	if accepted < 100 {
		t.Errorf("only %d inputs were valid", accepted)
	}
}

func FuzzUnchangedConfigIsHarmless(f *testing.F) {
	f.Add(origin + upstream + "[core]\npager = \"a\\\nb\" ; c\n[branch \"a\"]\nremote = upstream\nx = y\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse([]byte(text)); err == nil && len(text) <= MaxConfig && check(text, text) != nil {
			t.Error(check(text, text))
		}
	})
}
