package toolenv

import (
	"slices"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestFilter(t *testing.T) {
	const index = "PIP_INDEX_URL=https://me:x@pypi.test/"
	env := []string{"A=1", "GITHUB_TOKEN=x", "npm_config__auth=x", "https_proxy=http://me:x@p", index}
	entries := func(names ...string) (list []policy.Entry) {
		for _, name := range names {
			list = append(list, policy.Entry{Value: name})
		}
		return list
	}
	for name, c := range map[string]struct {
		policy policy.Policy
		want   []string
	}{
		"default": {policy.Policy{}, []string{"A=1", "PIP_INDEX_URL=https://pypi.test/"}},
		"passed":  {policy.Policy{Env: policy.Env{Pass: entries("GITHUB_TOKEN", "PIP_*", "https_proxy")}}, []string{"A=1", "GITHUB_TOKEN=x", index}},
		"both":    {policy.Policy{Env: policy.Env{Pass: entries("A"), Withhold: entries("A", "PIP_*")}}, nil},
		"srt":     {policy.Policy{SRT: true}, []string{"A=1", "GITHUB_TOKEN=x", "npm_config__auth=x", index}},
	} {
		if got := Filter(env, &c.policy); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got, want := Withheld(env, &policy.Policy{}), []string{"GITHUB_TOKEN", "PIP_INDEX_URL", "npm_config__auth"}; !slices.Equal(got, want) {
		t.Errorf("Withheld = %q, want %q", got, want)
	}
}

func TestCredentialNames(t *testing.T) {
	for want, names := range map[verdict][]string{
		withhold: {"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "ANTHROPIC_API_KEY", "PGPASSWORD", "CARGO_REGISTRY_TOKEN", "TF_TOKEN_app_terraform_io"},
		pass:     {"PWD", "PATH", "SSH_AUTH_SOCK", "TOKENIZERS_PARALLELISM", "MAX_THINKING_TOKENS", "AWS_REGION", "GIT_ASKPASS", "PASSWORD_STORE_DIR"},
	} {
		for _, name := range names {
			if got := judge(name, &policy.Policy{}); got != want {
				t.Errorf("%s: got verdict %d, want %d", name, got, want)
			}
		}
	}
}
