//go:build linux

package netfiles

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestLocalHosts(t *testing.T) {
	const local = "# comment\n127.0.1.1\tbox\n::1 localhost\nfe00::0 ip6-localnet\n0.0.0.0 ads.test\n\n"
	if got := localHosts(local + " 10.0.0.5\tdb.test\n2001:db8::1 six.test"); got != local {
		t.Errorf("kept %q", got)
	}
}

func sshFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestSharingIsSwitchedOffWhereTheFileAllows(t *testing.T) {
	const config = "Include = \"conf.d/*\" ~/.ssh/config\n"
	root := sshFiles(t, map[string]string{".ssh/config": config, ".ssh/conf.d/a": "Host *\n  controlpath ~/.ssh/%C\n"})
	dir := []policy.PathRule{{Base: root + "/.ssh"}}
	for name, c := range map[string]struct {
		files policy.Files
		want  string
	}{
		"readable": {policy.Files{}, "ControlPath none\n" + config},
		"hidden":   {policy.Files{DenyRead: dir}, ""},
		"writable": {policy.Files{AllowWrite: dir}, ""},
	} {
		r := replacer{files: c.files, content: map[string][]byte{}}
		r.adaptSSH(root+"/etc", root)
		if got := string(r.content[root+"/.ssh/config"]); got != c.want || len(r.content) > 1 {
			t.Errorf("%s: replaced %q", name, r.content)
		}
	}
}

func TestIncludedFilesOfAnotherOwnerAreCopied(t *testing.T) {
	root := sshFiles(t, map[string]string{
		"etc/ssh_config": "Include ssh_config.d/*.conf\n", "etc/ssh_config.d/a.conf": "Include deeper\n", "etc/deeper": "Port 2\n",
	})
	for uid, want := range map[int]int{os.Geteuid(): 0, os.Geteuid() + 1: 2} {
		r := replacer{uid: uid, admin: os.Geteuid(), content: map[string][]byte{}}
		if r.adaptSSH(root+"/etc", root); len(r.content) != want {
			t.Errorf("for user %d, replaced %q", uid, r.content)
		}
	}
}
