package claude

import (
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
)

func applyTo(t *testing.T, user string) (object, error) {
	t.Helper()
	o, err := launch.ParseDocument("test", []byte(user))
	if err != nil {
		t.Fatal(err)
	}
	return overlay{hook: "/hook", env: map[string]string{prefixVariable: "/shell"}, deny: []string{"WebFetch"}}.apply(o, "/a[1]")
}

func TestOverlay(t *testing.T) {
	merged, err := applyTo(t, `{
		"model": "m", "disableAllHooks": true, "sandbox": {"enabled": true, "engine": "landlock"}, // a comment
		"env": {"A": "b", "CLAUDE_CODE_SHELL_PREFIX": ""},
		"hooks": {"Stop": [{"x": 1}], "PreToolUse": [{"y": 2}]},
		"permissions": {"defaultMode": "plan", "deny": ["Read(/x)", "Edit(//y)", "Read(./z)", "Bash(/bin/rm *)"]}}`)
	if err != nil {
		t.Fatal(err)
	}
	text := string(launch.JSON(merged))
	for _, want := range []string{
		`"model":"m"`, `"disableAllHooks":false`, `"sandbox":{"enabled":false}`,
		`"env":{"A":"b","CLAUDE_CODE_SHELL_PREFIX":"/shell"}`, `"Stop":[{"x":1}]`, `"PreToolUse":[{"y":2},{"matcher"`,
		`"command":"/hook","args":[],"timeout":60,"onFailure":"block"`, `"defaultMode":"plan"`,
		`"deny":["Read(//a\\[1\\]/x)","Edit(//y)","Read(./z)","Bash(/bin/rm *)","WebFetch"]`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %s in\n%s", want, text)
		}
	}
}

func TestOverlayNamesAMemberOfTheWrongType(t *testing.T) {
	for user, key := range map[string]string{
		`{"env": []}`: "env", `{"hooks": {"PreToolUse": 1}}`: "PreToolUse", `{"permissions": {"ask": "x"}}`: "ask",
	} {
		if _, err := applyTo(t, user); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", user, err)
		}
	}
}
