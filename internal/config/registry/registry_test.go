package registry

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func newDirs(t *testing.T, env ...string) project.Dirs {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return project.Dirs{Home: root, Project: root + "/project", Env: append(env, "PATH="+root+"/bin")}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

func lookup(name string, s project.Dirs) string {
	sources, err := Lookup(name, s)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(sources)
}

func TestWhatToolsAreSetTo(t *testing.T) {
	for _, c := range []struct{ name, env, file, text, want string }{
		{
			"@npm", "", ".npmrc", "\ufeff@corp:registry = \"http://u:pw@corp.test:81/tok/\"\r\n; registry=https://old.test\r\nregistry=https://a.test/ ; ours\r\n",
			"[{https://a.test a.test:443} {http://corp.test:81 corp.test:81}]",
		},
		{"@npm", "MIRROR=a.test", ".npmrc", "registry=https://${MIRROR}/", "[{https://a.test a.test:443}]"},
		{"@npm", "NPM_CONFIG_REGISTRY=https://b.test", ".npmrc", "registry=https://a.test/", "[{https://b.test b.test:443}]"},
		{"@npm", "", "etc/npmrc", "registry=https://a.test/", "[{https://a.test a.test:443}]"},
		{"@npm", "", ".npmrc", "registry=https://registry.npmjs.org/", "registry.yarnpkg.com:443"},
		{"@npm", "", ".npmrc", "registry=https://u:pw@*.test/", "npm is set to use a registry whose URL is malformed"},
		{
			"@go", "GOSUMDB=sum.test+abc", ".config/go/env", "GOPROXY=file:///x,a.test|https://b.test/x,direct,c.test",
			"[{https://a.test a.test:443} {https://b.test b.test:443} {https://sum.test sum.test:443}]",
		},
		{"@go", "", "none", "", "[{https://proxy.golang.org proxy.golang.org:443} {https://sum.golang.org sum.golang.org:443}]"},
		{"@go", "GOPROXY=off", ".config/go/env", "GOSUMDB=off", "not set to use any registry"},
		{
			"@pip", "PIP_INDEX_URL=https://b.test", ".config/pip/pip.conf", "[global]\nindex-url = https://a.test\n[install]\nextra-index-url =\n  http://localhost/s\n  https://c.test\n",
			"[{https://b.test b.test:443} {http://localhost localhost:80} {https://c.test c.test:443}]",
		},
		{"@pip", "", ".pip/pip.conf", "[global]\nindex_url=https://pypi.org/simple", "{https://pypi.org pypi.org:443} {https://files.pythonhosted.org"},
		{"@cargo", "", "none", "", "index.crates.io:443} {https://static.crates.io"},
		{
			"@cargo", "", ".cargo/config.toml", "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = \"sparse+https://a.test/\" # ours\n[registries.x]\nindex = \"https://b.test/i\"",
			"[{https://a.test a.test:443} {https://b.test b.test:443}]",
		},
		{"@gem", "", "none", "", "use @npm, @go, @pip"},
	} {
		s := newDirs(t, c.env)
		write(t, s.Home+"/bin/node", "")
		write(t, s.Home+"/"+c.file, c.text)
		if got := lookup(c.name, s); !strings.Contains(got, c.want) {
			t.Errorf("%s: %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestTheProjectHasNoSay(t *testing.T) {
	s := newDirs(t, "npm_lifecycle_event=test", "npm_config_registry=https://project.test")
	write(t, s.Project+"/bin/node", "")
	write(t, s.Project+"/etc/npmrc", "registry=https://project.test")
	write(t, s.Home+"/bin/node", "")
	write(t, s.Home+"/etc/npmrc", "registry=https://user.test")
	for link, target := range map[string]string{"/.npmrc": "/etc/npmrc", "/alias": "/bin"} {
		if err := os.Symlink(s.Project+target, s.Home+link); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(s.Project)
	s.Env = append(s.Env, "PATH=bin:"+s.Project+"/bin:"+s.Home+"/alias:"+s.Home+"/bin")
	if got, want := lookup("@npm", s), "[{https://user.test user.test:443}]"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestServing(t *testing.T) {
	s := newDirs(t, "NPM_CONFIG_REGISTRY=https://all.test/npm", "PIP_INDEX_URL=https://all.test/pip")
	for target, want := range map[policy.Target]string{
		{Host: "sum.golang.org", Port: 443}: "@go", {Host: "sum.golang.org", Port: 22}: "", {Host: "all.test", Port: 443}: "",
	} {
		if got := Serving(target, s); got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}
