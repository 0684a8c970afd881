package builtin

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// store is a kind of credential and the places that hold it.
type store struct {
	what  string
	paths string // under the home folder, separated by colons
	mac   string // the same, on macOS only
}

// stores names whole folders wherever the rest of the folder is not needed for
// ordinary work, because a hidden folder also covers the files made later.
var stores = [...]store{
	{what: "SSH keys", paths: ".ssh"},
	{what: "GnuPG keys", paths: ".gnupg"},
	{what: "cloud credentials", paths: ".aws:.azure:.kube:.oci:.aliyun:.boto:.s3cfg:.databrickscfg:.vault-token:.fly/config.yml:" +
		".terraformrc:.terraform.d/credentials.tfrc.json:.pulumi/credentials.json:.wrangler/config:" +
		".config/gcloud:.config/doctl:.config/hcloud:.config/rclone:.config/.wrangler/config:.config/netlify:" +
		".config/configstore/firebase-tools.json:.local/share/com.vercel.cli"},
	{what: "registry tokens", paths: ".netrc:.pypirc:.cargo/credentials:.cargo/credentials.toml:.gem/credentials:" +
		".local/share/gem/credentials:.docker/config.json:.config/containers/auth.json:.config/helm/registry:" +
		".composer/auth.json:.config/composer/auth.json:.config/pypoetry/auth.toml:.local/share/uv/credentials:" +
		".m2/settings-security.xml:.cache/huggingface/token:.cache/huggingface/stored_tokens"},
	{what: "git tokens", paths: ".git-credentials:.git-credential-cache:.config/git/credentials:.config/gh:.config/hub:.config/glab-cli"},
	{what: "database passwords", paths: ".pgpass:.my.cnf:.mylogin.cnf"},
	{
		what:  "keyrings",
		paths: ".password-store:.pki:.local/share/keyrings:.local/share/kwalletd:.local/share/python_keyring:.config/op:.config/sops/age",
		mac:   "Library/Keychains:Library/Application Support/sops/age",
	},
	{
		what: BrowserProfiles,
		paths: ".mozilla:.thunderbird:.librewolf:.config/mozilla:.config/google-chrome:.config/google-chrome-beta:.config/chromium:" +
			".config/BraveSoftware:.config/microsoft-edge:.config/vivaldi:.config/opera:" +
			"snap/firefox:snap/chromium:.var/app",
		mac: "Library/Cookies:Library/Safari:Library/Containers/com.apple.Safari:Library/Application Support/Firefox:" +
			"Library/Application Support/Google/Chrome:Library/Application Support/Chromium:Library/Application Support/Arc:" +
			"Library/Application Support/BraveSoftware:Library/Application Support/Microsoft Edge",
	},
	{
		what: "agents' logins",
		paths: ".claude.json:.claude.json.backup:.claude/.credentials.json:.claude/backups:.claude/history.jsonl:.codex/auth.json:" +
			".gemini/oauth_creds.json:.gemini/.env:.local/share/opencode/auth.json:.config/github-copilot:.config/cursor/auth.json:.config/Claude:" +
			".codex/.credentials.json:.gemini/gemini-credentials.json:.gemini/mcp-oauth-tokens.json:.local/share/opencode/mcp-auth.json:" +
			".copilot/config.json:.copilot/mcp-secrets:.copilot/mcp-oauth-config:.pi/agent/auth.json:" +
			".config/goose/secrets.yaml:.local/share/amp/secrets.json",
		mac: "Library/Application Support/Claude",
	},
	{
		what: "shell history",
		paths: ".bash_history:.zsh_history:.zhistory:.histfile:.sh_history:.local/share/fish/fish_history:.local/share/atuin:" +
			".python_history:.node_repl_history:.psql_history:.mysql_history:.rediscli_history:.sqlite_history",
		mac: ".zsh_sessions:.bash_sessions",
	},
}

// moved lists the variables with which people keep a store elsewhere.
var moved = [...]struct{ variable, name, what string }{
	{"GNUPGHOME", "", "GnuPG keys"},
	{"KUBECONFIG", "", "cloud credentials"},
	{"AWS_SHARED_CREDENTIALS_FILE", "", "cloud credentials"},
	{"AWS_WEB_IDENTITY_TOKEN_FILE", "", "cloud credentials"},
	{"GOOGLE_APPLICATION_CREDENTIALS", "", "cloud credentials"},
	{"CLOUDSDK_CONFIG", "", "cloud credentials"},
	{"AZURE_CONFIG_DIR", "", "cloud credentials"},
	{"NETRC", "", "registry tokens"},
	{"DOCKER_CONFIG", "config.json", "registry tokens"},
	{"CARGO_HOME", "credentials", "registry tokens"},
	{"CARGO_HOME", "credentials.toml", "registry tokens"},
	{"XDG_RUNTIME_DIR", "containers", "registry tokens"},
	{"GH_CONFIG_DIR", "", "git tokens"},
	{"PGPASSFILE", "", "database passwords"},
	{"PASSWORD_STORE_DIR", "", "keyrings"},
	{"CLAUDE_CONFIG_DIR", ".credentials.json", "agents' logins"},
	{"CLAUDE_CONFIG_DIR", ".claude.json", "agents' logins"},
	{"CODEX_HOME", "auth.json", "agents' logins"},
	{"CODEX_HOME", ".credentials.json", "agents' logins"},
	{"GEMINI_CLI_HOME", ".gemini/oauth_creds.json", "agents' logins"},
	{"GEMINI_CLI_HOME", ".gemini/gemini-credentials.json", "agents' logins"},
	{"GEMINI_CLI_HOME", ".gemini/mcp-oauth-tokens.json", "agents' logins"},
	{"GEMINI_CLI_HOME", ".gemini/.env", "agents' logins"},
	{"COPILOT_HOME", "config.json", "agents' logins"},
	{"COPILOT_HOME", "mcp-secrets", "agents' logins"},
	{"COPILOT_HOME", "mcp-oauth-config", "agents' logins"},
	{"PI_CODING_AGENT_DIR", "auth.json", "agents' logins"},
	{"HISTFILE", "", "shell history"},
	{"ZDOTDIR", ".zsh_history", "shell history"},
}

// xdg lists the folders under home that a variable can move.
var xdg = [...]struct{ variable, dir string }{
	{"XDG_CONFIG_HOME", ".config"}, {"XDG_DATA_HOME", ".local/share"}, {"XDG_CACHE_HOME", ".cache"},
}

// publicSSH matches what stays readable in ~/.ssh.
const publicSSH = "{config,config.d,conf.d,known_hosts,known_hosts2,known_hosts.old,allowed_signers,*.pub}"

// publicSettings are ordinary configuration that lies in a store.
const publicSettings = ".config/gh/config.yml:.config/glab-cli/aliases.yml:.kube/kuberc:.config/gcloud/active_config"

// revealSetting reopens such a file, unless it seems to hold a secret, as an old gh's does.
func (b *builder) revealSetting(path string) {
	content, err := fspath.ReadSmall(path)
	mentions := func(word string) bool { return bytes.Contains(bytes.ToLower(content), []byte(word)) }
	if err != nil || slices.ContainsFunc([]string{"token", "secret", "passw", "passphrase"}, mentions) {
		return
	}
	dir, _ := b.paths.Resolve(filepath.Dir(path))
	b.files.AllowRead = append(b.files.AllowRead, builtIn(policy.RoleCredential, filepath.Join(dir, filepath.Base(path)), "settings beside credentials"))
}

func (b *builder) hideStore(path, what string) { b.hide(builtIn(policy.RoleCredential, path, what)) }

func (b *builder) hideStores() {
	for _, s := range stores {
		paths := s.paths
		if runtime.GOOS == "darwin" && s.mac != "" {
			paths += ":" + s.mac
		}
		for name := range strings.SplitSeq(paths, ":") {
			for _, path := range b.underHomes(name) {
				b.hideStore(path, s.what)
			}
		}
	}
	for _, m := range moved {
		for dir := range strings.SplitSeq(b.dirs.Getenv(m.variable), ":") {
			if filepath.IsAbs(dir) {
				b.hideStore(filepath.Join(dir, m.name), m.what)
			} else if path := filepath.Join(b.dirs.Project, dir, m.name); dir != "" && !policy.Within(b.dirs.Project, path) {
				b.hideStore(path, m.what)
			}
		}
	}
	for _, home := range b.homes {
		b.sortSSH(filepath.Join(home, ".ssh"))
	}
	for name := range strings.SplitSeq(publicSettings, ":") {
		for _, path := range b.underHomes(name) {
			b.revealSetting(path)
		}
	}
	b.hideSystemStores()
}

// underHomes returns every place that a name under the home folder stands for.
func (b *builder) underHomes(name string) []string {
	var paths []string
	for _, home := range b.homes {
		paths = append(paths, filepath.Join(home, name))
	}
	for _, x := range xdg {
		if rest, ok := strings.CutPrefix(name, x.dir+"/"); ok {
			if path := filepath.Join(b.dirs.Dir(x.variable, x.dir), rest); path != paths[0] {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// sortSSH reopens the public files of an SSH folder, and hides the keys that
// it only links to.
func (b *builder) sortSSH(dir string) {
	dir, _ = b.paths.Resolve(dir)
	public := builtIn(policy.RoleCredential, dir, "public SSH files")
	public.Glob = publicSSH
	b.files.AllowRead = append(b.files.AllowRead, public)

	entries, _ := fspath.List(dir) // usually hidden whole in any case
	for _, e := range entries {
		if e.Type != fs.ModeSymlink {
			continue
		}
		if link := filepath.Join(dir, e.Name); doublestar.MatchUnvalidated(publicSSH, e.Name) {
			b.protect(builtIn(policy.RoleName, link, "SSH configuration"))
		} else if info, err := fspath.Stat(link); err == nil && (info.Mode.IsRegular() || info.IsDir()) {
			b.hideStore(link, "SSH keys")
		}
	}
}

// hideSystemStores covers what containers mount, Kerberos tickets, and what root
// reads as the owner even without capabilities.
func (b *builder) hideSystemStores() {
	paths := []string{"/run/secrets", "/var/run/secrets", "/tmp/krb5cc_" + strconv.Itoa(os.Getuid())}
	tickets := b.dirs.Getenv("KRB5CCNAME")
	if tickets = strings.TrimPrefix(strings.TrimPrefix(tickets, "FILE:"), "DIR:"); filepath.IsAbs(tickets) {
		paths = append(paths, tickets)
	}
	if os.Geteuid() == 0 {
		keys, _ := fspath.Glob("/etc/ssh/ssh_host_*_key") // the pattern is well formed
		paths = append(append(paths, keys...), "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private")
	}
	for _, path := range paths {
		if path, _ = b.paths.Resolve(path); b.paths.Exists(path) {
			b.hideStore(path, "system credentials")
		}
	}
}

// BrowserProfiles is what the rules for those stores are called.
const BrowserProfiles = "browser profiles"

// GnuPGPublicFiles names what gpg reads in its home folder to sign through an agent, or to verify.
func GnuPGPublicFiles() []string {
	return []string{"pubring.kbx", "pubring.gpg", "trustdb.gpg", "gpg.conf", "common.conf"}
}
