package hint

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

// client is a program or library that finds its credentials unasked.
type client struct {
	programs, verbs string // it needs one of the verbs, if there are any
	libraries       string
	files           string // under the home folder
	variables       string // the starts of their names
}

var clients = [...]client{
	{programs: "aws sam cdk serverless eksctl terraform tofu", libraries: "boto3 aws-sdk", files: ".aws/credentials .aws/config", variables: "AWS_"},
	{programs: "terraform tofu", files: ".terraformrc .terraform.d/credentials.tfrc.json", variables: "TF_TOKEN_"},
	{programs: "kubectl helm k9s skaffold", files: ".kube/config"},
	{programs: "gcloud gsutil bq", files: ".config/gcloud"},
	{programs: "az", files: ".azure", variables: "AZURE_"},
	{programs: "gh", files: ".config/gh/hosts.yml", variables: "GH_ GITHUB_TOKEN"},
	{programs: "glab", files: ".config/glab-cli", variables: "GITLAB_"},
	{programs: "docker podman skopeo crane", verbs: "push pull copy", files: ".docker/config.json .config/containers/auth.json"},
	{programs: "git", verbs: "push pull fetch clone ls-remote", files: ".git-credentials .config/git/credentials .netrc"},
	{programs: "curl", verbs: "-n --netrc --netrc-optional", files: ".netrc"},
	{libraries: "netrc", files: ".netrc"},
	{programs: "psql pg_dump pg_restore", files: ".pgpass", variables: "PGPASSWORD"},
	{programs: "mysql mysqldump mariadb", files: ".my.cnf .mylogin.cnf", variables: "MYSQL_PWD"},
	{programs: "redis-cli", variables: "REDISCLI_AUTH"},
	{programs: "twine", verbs: "upload", files: ".pypirc", variables: "TWINE_"},
	{programs: "cargo", verbs: "publish", files: ".cargo/credentials.toml", variables: "CARGO_REGISTR"},
	{programs: "npm pnpm yarn", verbs: "publish whoami", variables: "NPM_TOKEN NODE_AUTH_TOKEN"},
	{programs: "vault", files: ".vault-token", variables: "VAULT_"},
	{programs: "sops", files: ".config/sops/age/keys.txt", variables: "SOPS_"},
	{programs: "rclone", files: ".config/rclone/rclone.conf"},
	{programs: "fly flyctl", files: ".fly/config.yml", variables: "FLY_"},
	{programs: "vercel", files: ".local/share/com.vercel.cli", variables: "VERCEL_"},
	{programs: "wrangler", files: ".config/.wrangler/config", variables: "CLOUDFLARE_"},
	{programs: "hf huggingface-cli", libraries: "huggingface_hub", files: ".cache/huggingface/token", variables: "HF_"},
	{libraries: "openai", variables: "OPENAI_"},
	{libraries: "anthropic", variables: "ANTHROPIC_"},
}

// user returns the name under which the command uses the client, or "".
func (e *evidence) user(c client) string {
	for _, words := range e.commands {
		hasVerb := c.verbs == "" || slices.ContainsFunc(words[1:], func(word string) bool { return among(word, c.verbs) })
		if program := filepath.Base(words[0]); among(program, c.programs) && hasVerb {
			return program
		}
	}
	for library := range strings.FieldsSeq(c.libraries) {
		imports := func(p passage) bool {
			if p.shell { // as after `python3 -c`
				return mentions(p.text, "import "+library)
			}
			return mentions(p.text, library)
		}
		if e.runsCode && slices.ContainsFunc(e.passages, imports) {
			return library
		}
	}
	return ""
}

// byPrograms finds what the programs that the command runs look for by themselves.
func (e *evidence) byPrograms(g *guesses, variables []string) {
	overSSH := e.usesSSH()
	if overSSH && !exists(e.Dirs.Getenv("SSH_AUTH_SOCK")) { // an agent's socket has a denial of its own
		for _, key := range e.identities() {
			g.add(fspath.Real(key), "with no agent, ssh reads it")
		}
	}
	if key := e.sshSigningKey(); key != "" && !exists(e.Dirs.Getenv("SSH_AUTH_SOCK")) {
		g.add(key, "with no agent, git signs with it")
	}
	for _, c := range clients {
		user := e.user(c)
		if user == "" || user == "git" && overSSH {
			continue
		}
		for name := range strings.FieldsSeq(c.files) {
			g.add(fspath.Real(e.Dirs.Home+"/"+name), user+" reads it")
		}
		for _, name := range variables {
			if slices.ContainsFunc(strings.Fields(c.variables), func(start string) bool { return strings.HasPrefix(name, start) }) {
				g.add(name, user+" reads it")
			}
		}
	}
}

func (e *evidence) usesSSH() bool {
	if e.user(client{programs: "ssh scp sftp ansible ansible-playbook mosh", libraries: "paramiko"}) != "" {
		return true
	}
	remote := func(word string) bool {
		host, path, hasPath := strings.Cut(word, ":")
		return host == "ssh" || hasPath && !strings.Contains(host, "/") && !strings.HasPrefix(path, "//")
	}
	for _, words := range e.commands {
		if among(filepath.Base(words[0]), "rsync") && slices.ContainsFunc(words, remote) {
			return true
		}
	}
	if e.user(client{programs: "git", verbs: "push pull fetch clone ls-remote submodule"}) == "" {
		return false
	}
	addresses := Words(e.Args)
	if r, ok := repo.Find(e.Dir); ok {
		for key, values := range gitrules.Values([]byte(e.read(r.Common + "/config"))) {
			if strings.HasPrefix(key, "remote.") && strings.HasSuffix(key, "url") {
				addresses = append(addresses, values...)
			}
		}
	}
	return slices.ContainsFunc(addresses, func(word string) bool { return remote(word) && !strings.Contains(word, " ") })
}

// sshSigningKey returns the private key with which the command has git sign, or "".
func (e *evidence) sshSigningKey() string {
	r, ok := repo.Find(e.Dir)
	if !ok || e.user(client{programs: "git", verbs: "commit tag merge rebase cherry-pick revert"}) == "" {
		return ""
	}
	config := map[string]string{}
	for _, file := range []string{e.Dirs.Dir("XDG_CONFIG_HOME", ".config") + "/git/config", e.Dirs.Home + "/.gitconfig", r.Common + "/config"} {
		for key, values := range gitrules.Values([]byte(e.read(fspath.Real(file)))) {
			config[key] = values[len(values)-1]
		}
	}
	signs := config["commit.gpgsign"] == "true" || config["tag.gpgsign"] == "true" ||
		e.user(client{programs: "git", verbs: "-S -s --gpg-sign --sign"}) != ""
	if !signs || config["gpg.format"] != "ssh" || config["user.signingkey"] == "" {
		return ""
	}
	return fspath.Real(fspath.Absolute(strings.TrimSuffix(config["user.signingkey"], ".pub"), r.Top, e.Dirs.Home))
}

// identities returns the keys that ssh tries: those in its configuration, and its defaults.
func (e *evidence) identities() (keys []string) {
	home := cmp.Or(project.AccountHome(), e.Dirs.Home) // ssh ignores $HOME
	for _, dir := range []string{home + "/.ssh/", e.Dirs.Home + "/.ssh/"} {
		for line := range strings.Lines(e.read(fspath.Real(dir + "config"))) {
			if words := splitAt(line, " \t\r\n=\""); len(words) == 2 && strings.EqualFold(words[0], "IdentityFile") {
				keys = append(keys, fspath.Absolute(words[1], e.Dir, home))
			}
		}
		for name := range strings.FieldsSeq("id_ed25519 id_ecdsa id_rsa") {
			keys = append(keys, dir+name)
		}
	}
	return keys
}
