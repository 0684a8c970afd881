package state

import (
	"strings"
	"testing"
)

func TestRedactCommand(t *testing.T) {
	env := []string{"NPM_TOKEN=from-the-environment"}
	for text, want := range map[string]string{
		"git reset --hard 0123456789abcdef0123456789abcdef01234567": "",
		"rm -rf src/auth keys.go && go test ./...":                  "",
		"pip install --user requests":                               "",
		"echo from-the-environment listed-value":                    "echo [redacted] [redacted]",
		"API_KEY='two words' make":                                  "API_KEY=[redacted] make",
		"mysql --password hunter2 db":                               "mysql --password [redacted] db",
		`curl -H "Authorization: Bearer abc" x`:                     `curl -H "Authorization: Bearer [redacted] x`,
		"curl -u me:hunter2 https://me:pw@host/a?sig=1":             "curl -u me:[redacted] https://host/a",
		"cat > .env <<E\nDB_PASSWORD=x\nE":                          "cat > .env <<E DB_PASSWORD=[redacted] E",
		"login ghp_aaaaaaaaaaaaaaaaaaaaaaaa":                        "login [redacted]",
		"aws configure set aws_secret_access_key abc":               "aws configure set aws_secret_access_key [redacted]",
		strings.Repeat("x", 400):                                    strings.Repeat("x", 300) + "…",
	} {
		if want == "" {
			want = text
		}
		if got := RedactCommand(text, env, []string{"listed-value"}); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
