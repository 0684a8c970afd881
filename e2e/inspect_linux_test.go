package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

const maskedToken = "ghp_dummy0123456789dummy0123456789dummy0"

// inspectedBed has the user's settings, with HOST standing for its one host.
func inspectedBed(t *testing.T, sandbox string) (*testbed.Bed, *testbed.Host) {
	t.Helper()
	t.Parallel()
	b := testbed.New(t)
	h := b.Host("api")
	b.Setenv("API_TOKEN", maskedToken)
	b.Write("~/.config/deadbolt/settings.json", `{"sandbox": {`+strings.ReplaceAll(sandbox, "HOST", h.Name)+`}}`)
	return b, h
}

const maskTokenForHost = `"network": {"allowedDomains": ["HOST"], "tlsTerminate": {}},
	"credentials": {"envVars": [{"name": "API_TOKEN", "mode": "mask", "injectHosts": ["HOST"]}]}`

// The GitHub example of docs/secrets.md.
func TestPushToOneOrganisationWithAMaskedToken(t *testing.T) {
	testbed.Needs(t, "testnet", "git")
	b, h := inspectedBed(t, `
		"network": {
			"tlsTerminate": {},
			"allowedDomains": ["HOST"],
			"denyWrite": [{"path": "HOST", "unless": ["HOST/my-org", "HOST/*/*/git-upload-pack"], "reason": "Push only to my-org"}]
		},
		"credentials": {"envVars": [{"name": "API_TOKEN", "mode": "mask", "injectHosts": ["HOST"]}]}`)
	repositories := map[string]string{}
	for _, org := range []string{"my-org", "other-org"} {
		dir, handler := b.GitRepository("/" + org + "/app.git")
		repositories[org] = dir
		h.Mux.HandleFunc("/"+org+"/", func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != maskedToken {
				w.Header().Set("WWW-Authenticate", "Basic")
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			handler.ServeHTTP(w, r)
		})
	}
	b.Run("git", "config", "--global", "credential.https://"+h.Name+".helper",
		`!f() { echo username=x-access-token; echo "password=$API_TOKEN"; }; f`).OK()
	history := func(org string) testbed.Result {
		return b.Run("git", "-C", repositories[org], "log", "--oneline").OK()
	}

	b.Setenv("GIT_TRACE_CURL", "1")
	b.Setenv("GIT_TRACE_REDACT", "0")
	b.Deadbolt("run", "-c", `set -e; echo "$API_TOKEN"; git clone -q https://`+h.Name+`/my-org/app.git app; cd app
		git commit -q --allow-empty -m second; git push -q; git fetch -q https://`+h.Name+`/other-org/app.git`).
		OK().Out("^ghp_deadbolt").Lacks(maskedToken).Lacks("blocked")
	history("my-org").Out("second")

	push := "git -C app push -q https://" + h.Name + "/other-org/app.git"
	b.Deadbolt("run", "-c", push).Fails().Lacks(maskedToken).
		Err(`blocked request POST https://\S+/other-org/app.git/git-receive-pack: denyWrite "\S+": Push only to my-org \(.*settings.json:\d+\)`)
	b.Deadbolt("run", "-c", "git -C app push -q https://"+h.Name+"/my-org/%2e%2e/other-org/app.git").Fails()
	history("other-org").Lacks("second")
	b.Run("sh", "-c", push).OK()
	history("other-org").Out("second")
}

func npmTarball(t *testing.T) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	const manifest = `{"name": "@team/lib", "version": "1.0.0"}`
	testbed.Must(t, archive.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))}))
	_, err := io.WriteString(archive, manifest)
	testbed.Must(t, err)
	testbed.Must(t, archive.Close())
	testbed.Must(t, zipper.Close())
	return packed.Bytes()
}

// The npm example of docs/secrets.md.
func TestInstallFromAReadOnlyRegistry(t *testing.T) {
	testbed.Needs(t, "testnet", "npm")
	testbed.Slow(t)
	b, h := inspectedBed(t, `
		"network": {
			"tlsTerminate": {},
			"allowedDomains": ["HOST"],
			"denyWrite": [{"path": "HOST", "unless": ["HOST/-/npm/v1/security"], "reason": "Publishing is done by CI"}]
		},
		"credentials": {"files": [{"path": "~/.npmrc", "mode": "mask", "extract": "_authToken=(\\S+)", "injectHosts": ["HOST"]}]}`)
	tarball := npmTarball(t)
	var published atomic.Int32
	h.Mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+maskedToken:
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodPut:
			published.Add(1)
		case r.URL.Path == "/@team/lib":
			fmt.Fprintf(w, `{"name": "@team/lib", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
				{"name": "@team/lib", "version": "1.0.0", "dist": {"tarball": "https://%s/lib.tgz"}}}}`, h.Name)
		case r.URL.Path == "/lib.tgz":
			_, _ = w.Write(tarball)
		default:
			fmt.Fprint(w, "{}")
		}
	})
	b.Write("~/.npmrc", fmt.Sprintf("registry=https://%s/\n//%[1]s/:_authToken=%s\nupdate-notifier=false\nfetch-retries=0\nfetch-timeout=30000\n", h.Name, maskedToken))
	b.Write("package.json", `{"name": "app", "version": "1.0.0"}`)

	b.Deadbolt("run", "-c", "cat ~/.npmrc && npm install @team/lib").OK().Out("_authToken=ghp_deadbolt").Lacks(maskedToken).Lacks("blocked request")
	if !b.Exists("node_modules/@team/lib/package.json") {
		t.Error("the package was not installed")
	}
	b.Deadbolt("run", "npm", "publish").Fails().Err(`blocked request PUT https://\S+/app: denyWrite "\S+": Publishing is done by CI`)
	if published.Load() != 0 {
		t.Error("the package was published from inside")
	}
	if b.Run("npm", "publish", "--cafile", b.CAFile).OK(); published.Load() != 1 {
		t.Error("the registry takes no package from outside either")
	}
}

func TestProgramsTrustTheInspection(t *testing.T) {
	testbed.Needs(t, "testnet")
	for name, script := range map[string]string{
		"curl":    `curl -fsS --http1.1 -H "X-Key: $API_TOKEN" $URL && curl -fsS --http2 --noproxy '*' -H "X-Key: $API_TOKEN" $URL`,
		"probe":   `probe get $URL`,
		"node":    `node -e 'fetch(process.env.URL, {headers: {"X-Key": process.env.API_TOKEN}}).then(r => r.text()).then(console.log)'`,
		"python3": `python3 -c 'import os, urllib.request as u; print(u.urlopen(u.Request(os.environ["URL"], headers={"X-Key": os.environ["API_TOKEN"]})).read())'`,
		"java":    `java Get.java`,
	} {
		t.Run(name, func(t *testing.T) {
			if name != "probe" {
				testbed.Needs(t, name)
			}
			if name == "java" {
				testbed.Slow(t)
			}
			if name == "node" || name == "java" || name == "curl" {
				needsGateway(t)
			}
			b, h := inspectedBed(t, maskTokenForHost)
			b.Setenv("URL", "https://"+h.Name+"/")
			b.Write("Get.java", `class Get { public static void main(String[] args) throws Exception {
				var c = new java.net.URL(System.getenv("URL")).openConnection();
				c.setRequestProperty("X-Key", System.getenv("API_TOKEN"));
				c.getInputStream().transferTo(System.out); } }`)
			b.Deadbolt("run", "-c", script).OK().Out("hello from api")
			for _, request := range h.Requests() {
				if got := request.Header.Get("X-Key"); got != maskedToken && name != "probe" {
					t.Errorf("the server got %q", got)
				}
			}
		})
	}
}

func TestRequestRulesHoldWithoutProxyVariables(t *testing.T) {
	needsGateway(t)
	testbed.Needs(t, "curl")
	b, h := inspectedBed(t, `"network": {"tlsTerminate": {}, "allowRead": ["HOST"]}`)
	b.Deadbolt("run", "-c", fmt.Sprintf(`curl -sS --noproxy '*' -d x https://%s/no http://%[1]s/no; curl -fsS --noproxy '*' https://%[1]s/yes`, h.Name)).
		OK().Err("blocked request POST https://").Err("blocked request POST http://")
	if requests := h.Requests(); len(requests) != 1 || !strings.HasSuffix(requests[0].URL, "/yes") {
		t.Errorf("the server got %v", requests)
	}
}

func TestMaskedFileReplacedByTheHost(t *testing.T) {
	for _, file := range []string{"~/.netrc", "~/plain/token", "~/.aws/credentials", "token"} {
		t.Run(file, func(t *testing.T) {
			b, _ := inspectedBed(t, `"network": {"allowedDomains": ["HOST"], "tlsTerminate": {}}`)
			if file != "token" && file != "~/.aws/credentials" && testbed.Landlock() == 0 {
				t.Skip("without Landlock a replaced file is readable, as status says")
			}
			path := b.Write(file, maskedToken+"\n")
			settings := fmt.Sprintf(`{"sandbox": {"filesystem": {"allowRead": ["~/plain"]}, "credentials": {"files": [{"path": "/%s", "mode": "mask"}]}}}`, path)
			cmd := b.Command("deadbolt", "run", "--settings", settings, "sh", "-c", `cat "$0"; read -r go; cat "$0"; echo finished`, path)
			stdin, err := cmd.StdinPipe()
			testbed.Must(t, err)
			p := b.Start(cmd)
			p.Stdout.Expect("ghp_deadbolt")
			testbed.Must(t, os.Rename(b.Write(file+".new", maskedToken+"\n"), path))
			if file == "token" {
				p.Stderr.Expect("stopped the command, since this masked file was replaced")
				p.Wait().Lacks("finished")
				return
			}
			stdin.Close()
			p.Wait().Out("finished").Lacks(maskedToken)
		})
	}
}

// No mount covers a file that arrives in a writable folder during the run.
func TestMaskedFileArrivesInTheProject(t *testing.T) {
	for _, existed := range []bool{false, true} {
		t.Run(fmt.Sprint("existed=", existed), func(t *testing.T) {
			b, _ := inspectedBed(t, `"network": {"allowedDomains": ["HOST"], "tlsTerminate": {}}`)
			if existed {
				b.Write("config/keys/token", maskedToken)
			}
			settings := fmt.Sprintf(`{"sandbox": {"credentials": {"files": [{"path": %q, "mode": "mask"}]}}}`, b.Path("config/keys/token"))
			b.Deadbolt("run", "--settings", settings, "-c", "touch token && rm token && mkdir other && sleep 0.1").OK().Lacks("stopped")

			cmd := b.Command("deadbolt", "run", "--settings", settings, "-c", "echo ready; read -r go; echo finished")
			stdin, err := cmd.StdinPipe()
			testbed.Must(t, err)
			defer stdin.Close()
			p := b.Start(cmd)
			p.Stdout.Expect("ready")
			if existed {
				testbed.Must(t, os.Rename(b.Path("config"), b.Path("config.old")))
			}
			b.Write("config/keys/token", maskedToken)
			p.Stderr.Expect("stopped the command, since this masked file")
			p.Wait().Lacks("finished")
		})
	}
}

func TestMaskFollowsNoLinkThatACommandCouldAim(t *testing.T) {
	b, _ := inspectedBed(t, `"network": {"allowedDomains": ["HOST"], "tlsTerminate": {}}`)
	store := b.Write("~/.aws/credentials", "id=name\nsecret=dummy-real-value\n")
	for _, link := range []string{".env", "~/.env"} {
		testbed.Must(t, os.Symlink(store, b.Path(link)))
		settings := fmt.Sprintf(`{"sandbox": {"credentials": {"files": [{"path": %q, "mode": "mask", "extract": "id=(.*)"}]}}}`, b.Path(link))
		if result := b.Deadbolt("run", "--settings", settings, "cat", b.Path(link)); link == ".env" {
			result.Fails().Lacks("dummy-real").Err("is a link that sandboxed commands can change")
		} else {
			result.OK().Out("secret=")
		}
	}
}

func TestInspectionWithTheLandlockEngine(t *testing.T) {
	c := newContainer(t)
	testbed.Needs(t, "testnet", "curl")
	h := c.Host("api")
	c.Setenv("API_TOKEN", maskedToken)
	c.Write("~/token", maskedToken)
	c.Write("~/.config/deadbolt/settings.json", strings.ReplaceAll(`{"sandbox": {
		"network": {"tlsTerminate": {}, "allowRead": ["HOST"]},
		"credentials": {
			"envVars": [{"name": "API_TOKEN", "mode": "mask", "injectHosts": ["HOST"]}],
			"files": [{"path": "~/token", "mode": "mask", "injectHosts": ["HOST"]}]}}}`, "HOST", h.Name))
	c.Deadbolt("why", "--engine", "landlock", "~/token").Out("blocked: stays hidden")
	c.Setenv("URL", "https://"+h.Name+"/")
	c.run("-c", `env; cat ~/token /proc/$PPID/environ; ! echo x >> $SSL_CERT_FILE && ! curl -fsS -d x $URL && curl -fsS -H "X-Key: $API_TOKEN" $URL`).
		OK().Out("hello from api").Err("token is hidden").Err("blocked request POST").Lacks(maskedToken)
	if requests := h.Requests(); len(requests) != 1 || requests[0].Header.Get("X-Key") != maskedToken {
		t.Errorf("the server got %v", requests)
	}
}

func TestRequestRulesOnLocalhostHoldOrStopTheRun(t *testing.T) {
	c := newContainer(t)
	testbed.Needs(t, "curl")
	var writes atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			writes.Add(1)
		}
	}))
	defer server.Close()
	settings := func(rules string) string {
		return strings.ReplaceAll(`{"sandbox": {"network": {"tlsTerminate": {}, `+rules+`}}}`, "HOST", server.Listener.Addr().String())
	}
	post := "curl -fsS --noproxy '*' -d x " + server.URL
	for _, rules := range []string{
		`"allowRead": ["HOST"]`, `"allowedDomains": ["HOST"], "askWrite": ["*"]`, `"allowedDomains": ["localhost"], "denyWrite": ["HOST"]`,
	} {
		c.Deadbolt("run", "--settings", settings(rules), "-c", post).Fails().Lacks("cannot be enforced")
		c.run("--settings", settings(rules), "-c", post).Exits(125).Err("cannot be enforced on localhost")
	}
	c.run("--settings", settings(`"askWrite": ["*"]`), "true").OK()
	c.run("--settings", settings(`"allowedDomains": ["HOST"], "askWrite": [{"path": "*", "unless": ["localhost"]}]`), "-c", post).OK()
	if writes.Load() != 1 {
		t.Errorf("the server got %d writes, of which one was allowed", writes.Load())
	}
}

func TestRequestQuestionOnATerminal(t *testing.T) {
	testbed.Needs(t, "testnet", "curl")
	b, h := inspectedBed(t, `"network": {"tlsTerminate": {}, "allowedDomains": ["HOST"], "askWrite": [{"path": "HOST", "reason": "Uploads are public"}]}`)
	term := b.Terminal(b.Command("deadbolt", "run", "-c", `for n in 1 2; do curl -sS -d data "https://`+h.Name+`/up?private=$n"; done`))
	term.Expect(`allow POST https://\S+/up\?\n.*Uploads are public.*private=1\n.*refuses: `)
	term.Type("y\n")
	term.Expect(`private=2\n.*refuses: `)
	term.Type("n\n")
	term.Expect("blocked request POST")
	term.Wait()
	if requests := h.Requests(); len(requests) != 1 || !strings.HasSuffix(requests[0].URL, "private=1") {
		t.Errorf("the server got %v", requests)
	}
	b.Run("sh", "-c", "find ~/.local/state/deadbolt -type f -exec cat {} +").OK().Out("POST https://").Lacks("private")
}

func TestInspectedBodiesStreamInFlatMemory(t *testing.T) {
	testbed.Needs(t, "testnet", "curl")
	testbed.Slow(t)
	size := strconv.Itoa(192 << 20) // three times the memory allowed
	if testbed.FullSize() {
		size = strconv.Itoa(1 << 30)
	}
	b, h := inspectedBed(t, maskTokenForHost)
	h.Mux.HandleFunc("/bulk", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		for block := make([]byte, 1<<20); n > 0; n -= 1 << 20 {
			_, _ = w.Write(block)
		}
	})
	cmd := b.Command("deadbolt", "run", "-c", "head -c "+size+" /dev/zero | curl -sS --http1.1 -T - https://"+h.Name+"/bulk | wc -c; read -r done")
	stdin, err := cmd.StdinPipe()
	testbed.Must(t, err)
	defer stdin.Close()
	p := b.Start(cmd)
	p.Stdout.Expect(size)
	status := b.Read(filepath.Join("/proc", strconv.Itoa(cmd.Process.Pid), "status"))
	peak, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1])
	if t.Logf("peak memory: %d KiB", peak); err != nil || peak > 64<<10 {
		t.Errorf("peak memory of %d KiB (%v)", peak, err)
	}
}
