package toolenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func newDirs(t testing.TB, files map[string]string) project.Dirs {
	dir := fspath.Real(t.TempDir())
	s := project.Dirs{Home: dir + "/home", Project: dir + "/project", Cache: dir + "/cache", Temp: dir + "/temp"}
	s.Env = []string{"GOENV=" + s.Home + "/go.env"}
	for _, d := range []string{s.Home, s.Project, s.Cache, s.Temp} {
		must(t, os.Mkdir(d, 0o700))
	}
	for name, content := range files {
		name = filepath.Join(s.Home, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		must(t, os.WriteFile(name, []byte(content), 0o600))
	}
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustPrepare(t testing.TB, s project.Dirs, p *policy.Policy) (Result, func(string) string) {
	t.Helper()
	result, err := prepare(s, p, s.Home)
	must(t, err)
	s.Env = append(Filter(s.Env, p), result.Env...)
	caches, err := Caches(s, p, Needs{})
	must(t, err)
	result.Env = append(result.Env, caches.Env...)
	return result, project.Dirs{Env: result.Env}.Getenv
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return string(content)
}

func secretHome() map[string]string {
	return map[string]string{
		".npmrc":                     "registry=https://npm.test/\n//npm.test/:_authToken=HUSH\n",
		".config/pip/pip.conf":       "[global]\nindex-url = https://me:HUSH@pypi.test/simple\n",
		".gradle/gradle.properties":  "org.gradle.parallel=true\nrepoPassword=HUSH\n",
		".m2/settings.xml":           "<settings><server><password>HUSH</password></server></settings>",
		".cargo/config.toml":         "[registry]\ntoken = \"HUSH\"\n",
		"go.env":                     "GOPROXY=https://me:HUSH@go.test\n",
		"go/pkg/mod/cache/download/": "",
	}
}

func TestSecretsStayOut(t *testing.T) {
	s := newDirs(t, secretHome())
	p := &policy.Policy{}
	hide, replaced := hidden(s, p, s.Home)
	if entries, _ := os.ReadDir(s.Cache); len(entries) != 0 {
		t.Errorf("Hidden made %v", entries)
	}
	p.Files.DenyRead = hide
	result, getenv := mustPrepare(t, s, p)

	if !slices.Equal(result.Hide, hide) || len(hide) != 4 || len(replaced) != 2 {
		t.Errorf("Prepare hides %v; Hidden says %v and %v", result.Hide, hide, replaced)
	}
	for content, want := range map[string]string{
		read(t, getenv("npm_config_userconfig")):                 "registry=https://npm.test/",
		read(t, getenv("PIP_CONFIG_FILE")):                       "https://pypi.test/simple",
		read(t, getenv("GOENV")):                                 "GOPROXY=https://go.test",
		read(t, getenv("GRADLE_USER_HOME")+"/gradle.properties"): "org.gradle.parallel=true",
		string(result.Replace[s.Home+"/.m2/settings.xml"]):       "<server>",
		string(result.Replace[s.Home+"/.cargo/config.toml"]):     "[registry]",
		strings.Join(result.Env, "\n"):                           "/cache/download,https://go.test",
	} {
		if strings.Contains(content, "HUSH") || !strings.Contains(content, want) {
			t.Errorf("want %q and no secret in:\n%s", want, content)
		}
	}
}

func TestMovedFilesLeaveNoSecretBehind(t *testing.T) {
	s := newDirs(t, secretHome())
	for _, name := range []string{"NPM_CONFIG_USERCONFIG", "XDG_CONFIG_HOME", "GRADLE_USER_HOME", "CARGO_HOME"} {
		s.Env = append(s.Env, name+"="+s.Home+"/elsewhere")
	}
	result, _ := mustPrepare(t, s, &policy.Policy{})
	for _, name := range []string{".npmrc", ".config/pip/pip.conf", ".gradle/gradle.properties", ".cargo/config.toml"} {
		if content := string(result.Replace[s.Home+"/"+name]); content == "" || strings.Contains(content, "HUSH") {
			t.Errorf("%s is shown as %q", name, content)
		}
	}
}

func TestAccountHomeIsCheckedToo(t *testing.T) {
	account := newDirs(t, secretHome()).Home
	if _, replaced := hidden(newDirs(t, nil), &policy.Policy{}, account); !slices.Contains(replaced, account+"/.m2/settings.xml") {
		t.Errorf("only %q are replaced", replaced)
	}
}

func TestGrantsAndPresets(t *testing.T) {
	s := newDirs(t, secretHome())
	granted := &policy.Policy{Files: policy.Files{AllowRead: []policy.PathRule{{Base: s.Home + "/.npmrc"}}}}
	for name, p := range map[string]*policy.Policy{
		"allowRead": granted,
		"no preset": {Credentials: policy.Credentials{NoPreset: policy.Setting[bool]{Value: true}}},
		"masked":    {Credentials: policy.Credentials{Files: []policy.Mask{{Name: s.Home + "/.npmrc"}}}},
		"srt":       {SRT: true},
	} {
		result, getenv := mustPrepare(t, s, p)
		if getenv("npm_config_userconfig") != "" || slices.Contains(result.Hide, hideRule(s.Home+"/.npmrc")) {
			t.Errorf("%s: npm does not get the user's own file", name)
		}
	}
}

func TestClosedFileIsNotCopied(t *testing.T) {
	s := newDirs(t, map[string]string{".aws/credentials": "id = HUSH\nsecret = x\n", ".m2/x": ""})
	must(t, os.Symlink(".aws/credentials", s.Home+"/.npmrc"))
	must(t, os.Symlink(".aws/credentials", s.Home+"/.yarnrc"))
	p := &policy.Policy{Files: policy.Files{DenyRead: []policy.PathRule{{Base: s.Home + "/.aws", Role: policy.RoleCredential}}}}
	result, getenv := mustPrepare(t, s, p)
	if got := read(t, getenv("npm_config_userconfig")); got != "" || len(result.Replace) != 0 {
		t.Errorf("the copy holds %q, and %q is replaced", got, result.Replace)
	}
}

func TestPlantedCache(t *testing.T) {
	plants := map[string]func(name, outside string) error{
		"link to a file":   func(name, outside string) error { return os.Symlink(outside+"/victim", name) },
		"link to a folder": func(name, outside string) error { return os.Symlink(outside, name) },
		"hard link":        func(name, outside string) error { return os.Link(outside+"/victim", name) },
		"fifo":             func(name, _ string) error { return syscall.Mkfifo(name, 0o600) },
		"closed folder":    func(name, _ string) error { return os.Mkdir(name, 0o500) },
	}
	for kind, plant := range plants {
		for _, name := range []string{"config", "config/npmrc"} {
			t.Run(kind+" at "+name, func(t *testing.T) {
				s := newDirs(t, secretHome())
				outside := t.TempDir()
				must(t, os.WriteFile(outside+"/victim", []byte("mine"), 0o600))
				must(t, os.MkdirAll(filepath.Dir(s.Cache+"/"+name), 0o700))
				must(t, plant(s.Cache+"/"+name, outside))

				_, getenv := mustPrepare(t, s, &policy.Policy{})
				if got := read(t, getenv("npm_config_userconfig")); !strings.HasPrefix(got, "registry=") {
					t.Errorf("the copy holds %q", got)
				}
				if entries, _ := os.ReadDir(outside); len(entries) != 1 || read(t, outside+"/victim") != "mine" {
					t.Errorf("the folder outside was changed: %v", entries)
				}
			})
		}
	}
}

func TestOverlappingRuns(t *testing.T) {
	s := newDirs(t, secretHome())
	var runs sync.WaitGroup
	for range 20 {
		runs.Go(func() {
			if _, err := prepare(s, &policy.Policy{}, s.Home); err != nil {
				t.Error(err)
			}
			if copied, _ := os.ReadFile(s.Cache + "/config/npmrc"); !strings.HasSuffix(string(copied), removed+"\n") {
				t.Errorf("a run sees %q", copied)
			}
		})
	}
	runs.Wait()
	if entries, _ := os.ReadDir(s.Cache + "/config"); len(entries) != 3 {
		t.Errorf("left %v", entries)
	}
}

func TestWrappersAreShared(t *testing.T) {
	const dist = "wrapper/dists/gradle-9-bin/hash/"
	s := newDirs(t, map[string]string{
		".gradle/" + dist + "gradle-9/bin/gradle":  "program",
		".gradle/" + dist + "gradle-9-bin.zip.lck": "",
		"../project/gradlew":                       "",
	})
	_, getenv := mustPrepare(t, s, &policy.Policy{})
	private := getenv("GRADLE_USER_HOME") + "/" + dist
	if read(t, private+"gradle-9/bin/gradle") != "program" || exists(private+"gradle-9-bin.zip.lck") {
		t.Error("want the distribution without its lock")
	}
}

func TestUsersVariables(t *testing.T) {
	s := newDirs(t, nil)
	s.Env = append(s.Env, "NPM_CONFIG_CACHE=/real", "MAVEN_OPTS=-Xmx1g", "UV_LINK_MODE=symlink", "PATH=/bin:"+s.Home+"/go/bin")
	_, getenv := mustPrepare(t, s, &policy.Policy{})
	for name, want := range map[string]string{
		"NPM_CONFIG_CACHE": s.Cache + "/npm",
		"MAVEN_OPTS":       "-Xmx1g -Dmaven.repo.local=" + s.Cache + "/maven/repository",
		"UV_LINK_MODE":     "",
		"PATH":             "/bin:" + s.Home + "/go/bin:" + s.Cache + "/go/bin",
	} {
		if got := getenv(name); got != want {
			t.Errorf("%s is set to %q, want %q", name, got, want)
		}
	}
}

func BenchmarkPrepare(b *testing.B) {
	for name, files := range map[string]map[string]string{"empty home": nil, "six files with secrets": secretHome()} {
		b.Run(name, func(b *testing.B) {
			s := newDirs(b, files)
			for b.Loop() {
				mustPrepare(b, s, &policy.Policy{})
			}
		})
	}
}
