package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// fileWork is a command whose time goes into files. The scripts run outside the
// sandbox, and are not timed.
type fileWork struct {
	args         []string
	reset, check string
}

func (w *world) fileContenders(dir string, work fileWork, peers ...sandbox) []contender {
	return each(slices.Concat([]sandbox{native()}, w.guardOnAndOff(), []sandbox{undoOff()}, peers), func(s sandbox) ([]float64, error) {
		if err := errors.Join(w.shell(dir, work.reset), settle(dir)); err != nil {
			return nil, err
		}
		cmd := w.inside(s, dir, work.args...)
		took, err := milliseconds(cmd)
		if err != nil {
			return nil, err
		}
		busy := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		return append(took, busy.Seconds()*1000), w.shell(dir, work.check)
	})
}

// settle keeps one run's write-back out of the next one's time.
func settle(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

// packSource makes ../source.tar of the installed Go's source.
func (w *world) packSource(dir string) error {
	return w.shell(dir, fmt.Sprintf(`archive=$PWD/../source.tar; cd "$(go env GOROOT)"
		find src/ -printf '%%y%%p\n' | awk '/^d/ || NR %% %d == 0 {print substr($0, 2)}' |
			tar cf "$archive" --mode=u+w --no-recursion -T -`, w.fraction))
}

const sourceIsThere = `test "$(find src -type f | wc -l)" = "$(tar tf ../source.tar | grep -vc /$)"`

func tarRow(w *world) ([]contender, error) {
	dir, err := w.project("tar")
	if err != nil {
		return nil, err
	}
	work := fileWork{args: []string{"tar", "xf", "../source.tar"}, reset: "rm -rf src", check: sourceIsThere}
	return w.fileContenders(dir, work, w.theirs()...), w.packSource(dir)
}

func checkoutRow(w *world) ([]contender, error) {
	dir, err := w.project("checkout")
	if err == nil {
		err = w.packSource(dir)
	}
	if err != nil {
		return nil, err
	}
	work := fileWork{args: []string{"git", "checkout", "-q", "full"}, reset: "git checkout -q main; test ! -e src", check: sourceIsThere}
	return w.fileContenders(dir, work),
		w.shell(dir, "git checkout -q -b full; tar xf ../source.tar; git add -f src; git commit -q -m full; git repack -adq --window=0")
}

// switchRow has no contender without the guard, which cannot do the job.
func switchRow(w *world) ([]contender, error) {
	dir, err := w.project("switch")
	if err != nil {
		return nil, err
	}
	const commit = `for i in 0 1 2 3 4 5 6 7 8 9; do git branch --show-current > .vscode/$i.json; done; git add -f .vscode; git commit -qm settings; `
	work := fileWork{
		args:  []string{"sh", "-c", "git switch -q main && grep -q main .vscode/9.json && git switch -q other"},
		reset: "true", check: "grep -q other .vscode/9.json",
	}
	return w.fileContenders(dir, work)[:2], w.shell(dir, "mkdir -p .vscode; "+commit+"git switch -qc other; "+commit)
}

func buildRow(w *world) ([]contender, error) {
	dir, err := w.project("build")
	if err != nil {
		return nil, err
	}
	work := fileWork{args: []string{"go", "build", "-o", "program"}, reset: "rm -rf program ~/.cache/go-build ~/.cache/deadbolt", check: "./program"}
	return w.fileContenders(dir, work), writeFiles(dir, map[string]string{
		"go.mod":  "module program\n",
		"main.go": `package main; import (_ "encoding/json"; _ "regexp"; _ "text/template"); func main() {}`,
	})
}

func npmRow(w *world) ([]contender, error) {
	dir, err := w.npmProject("npm")
	work := fileWork{args: []string{"npm", "ci", "--offline"}, reset: "rm -rf node_modules", check: "test -s node_modules/package0/lib/0/0.js"}
	return w.fileContenders(dir, work), err
}

// npmProject installs from archives in the project, so that it needs no registry.
func (w *world) npmProject(name string) (string, error) {
	dir, err := w.project(name)
	if err != nil {
		return "", err
	}
	files := map[string]string{}
	var dependencies []string
	for i := range max(1, 200/w.fraction) {
		name := fmt.Sprint("package", i)
		if files["vendor/"+name+".tgz"], err = npmPackage(name); err != nil {
			return "", err
		}
		dependencies = append(dependencies, fmt.Sprintf(`%q:"file:vendor/%s.tgz"`, name, name))
	}
	files["package.json"] = `{"name":"project","dependencies":{` + strings.Join(dependencies, ",") + "}}"
	if err := writeFiles(dir, files); err != nil {
		return "", err
	}
	return dir, w.shell(dir, "npm install --offline --package-lock-only")
}

// npmPackage returns an archive of 40 files.
func npmPackage(name string) (string, error) {
	files := map[string]string{"package.json": fmt.Sprintf(`{"name":%q,"version":"1.0.0"}`, name)}
	for i := range 39 {
		files[fmt.Sprintf("lib/%d/%d.js", i%4, i)] = strings.Repeat(fmt.Sprintf("exports.f%d = () => %q\n", i, name), 100)
	}
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for path, content := range files {
		if err := archive.WriteHeader(&tar.Header{Name: filepath.Join("package", path), Mode: 0o644, Size: int64(len(content))}); err != nil {
			return "", err
		}
		if _, err := archive.Write([]byte(content)); err != nil {
			return "", err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return out.String(), err
}
