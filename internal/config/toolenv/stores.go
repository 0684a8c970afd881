package toolenv

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// store is a hidden file or folder without which a tool does not even start. A variable
// gives the tool a private one, so that it works as for a user who has not logged in.
type store struct {
	variable, path, private string
	settings                string // the files that are copied without their secrets; "." if it is one
}

func stores(s project.Dirs) []store {
	config := configHome(s)
	list := []store{
		{"GH_CONFIG_DIR", config + "/gh", "gh", "config.yml"},
		{"GLAB_CONFIG_DIR", config + "/glab-cli", "glab", "aliases.yml"},
		{"AWS_CONFIG_FILE", s.Home + "/.aws/config", "aws", "."},
		{"AZURE_CONFIG_DIR", s.Home + "/.azure", "azure", "config"},
		{"CLOUDSDK_CONFIG", config + "/gcloud", "gcloud", "active_config configurations/config_default"},
		{"HELM_REGISTRY_CONFIG", config + "/helm/registry/config.json", "helm.json", ""},
		{"TF_CLI_CONFIG_FILE", s.Home + "/.terraformrc", "terraformrc", "."},
	}
	for i, st := range list {
		if moved := s.Getenv(st.variable); filepath.IsAbs(moved) {
			list[i].path = filepath.Clean(moved)
		}
	}
	return list
}

func (b *builder) standInForStores() {
	for _, st := range stores(b.dirs) {
		if !exists(st.path) || !b.wholeStoreHidden(fspath.Real(st.path)) {
			continue
		}
		private := "config/" + st.private
		b.set(st.variable, b.private(private))
		for name := range strings.FieldsSeq(st.settings) {
			if content, ok := b.readSetting(st, name); ok || name == "." {
				b.check(b.cache.file(path.Join(private, name), redactLines(content)))
			}
		}
	}
}

// wholeStoreHidden is false if the user has granted or masked a part, which the tool is to find.
func (b *builder) wholeStoreHidden(store string) bool {
	f := b.policy.Files
	opens := func(r policy.PathRule) bool { return r.Role != policy.RoleCredential && policy.Within(r.Base, store) }
	return !readable(b.policy, store) && !slices.ContainsFunc(slices.Concat(f.AllowRead, f.AllowWrite, b.policy.Replaced), opens)
}

// readSetting reads a file that is hidden only for lying in this store.
func (b *builder) readSetting(st store, name string) ([]byte, bool) {
	inStore := filepath.Join(fspath.Real(st.path), name)
	if name == "." {
		inStore = filepath.Join(fspath.Real(filepath.Dir(st.path)), filepath.Base(st.path))
	}
	p := *b.policy
	p.Files.DenyRead = slices.DeleteFunc(slices.Clone(p.Files.DenyRead), func(r policy.PathRule) bool {
		return r.Role == policy.RoleCredential && policy.Within(inStore, r.Base)
	})
	return readForCopy(&p, inStore)
}

// readForCopy reads a file that commands may, unless one could be aiming it elsewhere.
func readForCopy(p *policy.Policy, name string) ([]byte, bool) {
	resolved, links := new(fspath.Resolver).Resolve(name)
	if slices.ContainsFunc(append(links, resolved), p.Grants()) || !readable(p, resolved) {
		return nil, false
	}
	content, err := readConfig(resolved)
	return content, err == nil
}

// withoutSystemGitConfig keeps git from stopping at a file that it may not read.
func (b *builder) withoutSystemGitConfig() {
	for _, f := range [...][2]string{{"GIT_CONFIG_NOSYSTEM", "/etc/gitconfig"}, {"GIT_ATTR_NOSYSTEM", "/etc/gitattributes"}} {
		if file, _ := b.paths.Resolve(f[1]); !readable(b.policy, file) {
			b.set(f[0], "1")
		}
	}
}

// Install puts files in the private cache folder.
func Install(s project.Dirs, files map[string][]byte) error {
	if len(files) == 0 {
		return nil
	}
	_, err := build(s, nil, nil, func(b *builder) {
		for name, content := range files {
			b.check(b.cache.file(name, content))
		}
	})
	return err
}
