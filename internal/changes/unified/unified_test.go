package unified

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func put(t *testing.T, dir string, f *File) {
	t.Helper()
	var err error
	switch path := filepath.Join(dir, f.Path); {
	case f.Mode&fs.ModeSymlink != 0:
		err = os.Symlink(string(f.Data), path)
	default:
		err = os.WriteFile(path, f.Data, f.Mode)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestGitAppliesWhatIsWritten(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	noise := make([]byte, 999)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise[8:])
	file := func(path, data string) *File { return &File{path, 0o644, []byte(data)} }
	changes := [][2]*File{
		{nil, file("new", "a\n")}, {nil, file("new empty", "")}, {file("gone", "a\nb"), nil}, {file("gone empty", ""), nil},
		{file("a b", "1\n2\n3"), file("a b", "1\n-- x\n3\n")}, {file("crlf", "1\r\n2\r\n"), file("crlf", "1\r\n3\r\n")},
		{file("é\n\"", "x\n"), file("é\n\"", "")}, {file("old name", "x\n"), file("new name", "x\n")},
		{file("mode", "x\n"), {"mode", 0o755, []byte("x\n")}}, {file("kind", "x\n"), {"kind", fs.ModeSymlink, []byte("x")}},
		{nil, file("new.bin", string(noise))}, {file("bin", "\x00a"), file("bin", string(noise[:77]))}, {file("gone.bin", "\x00"), nil},
	}
	dir := t.TempDir()
	var patch bytes.Buffer
	for _, c := range changes {
		if c[0] != nil {
			put(t, dir, c[0])
		}
		if err := Write(&patch, c[0], c[1], Style{}); err != nil {
			t.Fatal(err)
		}
	}
	git := exec.Command("git", "apply")
	git.Dir, git.Stdin, git.Env = dir, strings.NewReader(patch.String()), []string{"HOME=" + dir}
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n%s", err, out, &patch)
	}
	left, _ := os.ReadDir(dir)
	wanted := 0
	for _, c := range changes {
		if c[1] == nil {
			continue
		}
		wanted++
		path := filepath.Join(dir, c[1].Path)
		data, _ := os.ReadFile(path)
		if target, err := os.Readlink(path); err == nil {
			data = []byte(target)
		}
		if info, err := os.Lstat(path); err != nil || gitMode(&File{Mode: info.Mode()}) != gitMode(c[1]) || !bytes.Equal(data, c[1].Data) {
			t.Errorf("%q holds %q: %v, %v", c[1].Path, data, info, err)
		}
	}
	if len(left) != wanted {
		t.Errorf("%d files are left, want %d", len(left), wanted)
	}
}

func TestATerminalGetsNoControlCharacters(t *testing.T) {
	var out strings.Builder
	if err := Write(&out, nil, &File{"f", 0o644, []byte("\tx\x1b[2J\r\n")}, Style{Terminal: true}); err != nil {
		t.Fatal(err)
	}
	if !strings.HasSuffix(out.String(), "+\tx\\x1b[2J\\r\n") {
		t.Errorf("got %q", &out)
	}
}
