package registry

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func newSite(t *testing.T) project.Site {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return project.Site{Home: root, Project: root + "/project", Env: []string{"HOME=" + root, "PATH=" + root + "/bin"}}
}

func install(t *testing.T, path, script string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
}

func lookup(t *testing.T, tool string, s project.Site) string {
	t.Helper()
	sources, err := Lookup(t.Context(), tool, s)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(sources)
}

func TestWhatToolsAnswer(t *testing.T) {
	for _, c := range []struct{ tool, program, script, want string }{
		{
			"npm", "npm", `echo '{"@corp:registry":"http://u:pw@corp.test:81/tok/","registry":"https://a.test/","tag":1}'`,
			"[{https://a.test a.test:443} {http://corp.test:81 corp.test:81}]",
		},
		{"npm", "npm", `echo '{"registry":"https://u:pw@*.test/"}'`, "npm is set to use a registry whose URL is malformed"},
		{
			"npm", "npm", `[ $3 = --json ] && echo {} || printf '%s\n' '; @a:registry = "https://old.test/"' 'registry = "https://u:***@a.test/"' '@b:registry = "https://u:***@b.test"'`,
			"[{https://a.test a.test:443} {https://b.test b.test:443}]",
		},
		{"npm", "npm", `echo broken >&2; exit 3`, `exit status 3: "broken"`},
		{"npm", "yarn", ``, "npm is not installed outside the project"},
		{
			"go", "go", `echo '{"GOPROXY":"file:///x,a.test|https://b.test/x,direct,c.test","GOSUMDB":"sum.test+abc"}'`,
			"[{https://a.test a.test:443} {https://b.test b.test:443} {https://sum.test sum.test:443}]",
		},
		{"go", "go", `echo '{"GOPROXY":"off","GOSUMDB":"off"}'`, "not set to use any registry"},
		{
			"pip", "pip3", `printf '%s\n' "global.index-url='https://a.test'" ":env:.index-url='https://b.test'" "install.extra-index-url='\nhttp://localhost/s\nhttps://c.test'"`,
			"[{https://b.test b.test:443} {http://localhost localhost:80} {https://c.test c.test:443}]",
		},
		{
			"pip", "pip", `[ $1 = config ] || printf '  -i, --index-url <url>  Base URL (default\n https://pypi.org/simple). This'`,
			"[{https://pypi.org pypi.org:443} {https://files.pythonhosted.org files.pythonhosted.org:443}]",
		},
		{"cargo", "cargo", ``, "use @npm, @go or @pip"},
	} {
		s := newSite(t)
		install(t, s.Home+"/bin/"+c.program, c.script)
		if got := lookup(t, c.tool, s); !strings.Contains(got, c.want) {
			t.Errorf("%s: %s\nwant %s", c.script, got, c.want)
		}
	}
}

func TestTheProjectHasNoSay(t *testing.T) {
	s := newSite(t)
	install(t, s.Project+"/bin/npm", `echo '{"registry":"https://project.test"}'`)
	install(t, s.Home+"/bin/npm", `[ "$(pwd)$NODE_OPTIONS$npm_config_registry" = / ] && echo "{\"registry\":\"https://$KEPT\"}"`)
	install(t, s.Home+"/links/other", "")
	for link, target := range map[string]string{"/links/npm": "/bin/npm", "/alias": "/bin"} {
		if err := os.Symlink(s.Project+target, s.Home+link); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(s.Project)
	s.Env = append(s.Env, "PATH=bin:"+s.Project+"/bin:"+s.Home+"/alias:"+s.Home+"/links:"+s.Home+"/bin",
		"NODE_OPTIONS=--require "+s.Project+"/hook.js", "npm_lifecycle_event=test", "npm_config_registry=https://project.test", "KEPT=user.test")
	if got, want := lookup(t, "npm", s), "[{https://user.test user.test:443}]"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}
