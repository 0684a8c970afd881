package gitrules

import "testing"

func TestProgramIn(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{rebaseTodo, "pick 1234 exec this\n# exec that\n", ""},
		{rebaseTodo, "pick 1234 one\n\tx  make test\nexec make test\nexec ./b", "./b; make test"},
		{rebaseStrategy, "ort\n", ""},
		{rebaseStrategy, "/../run\n", "git-merge-/../run"},
		{pickOptions, "[options]\nstrategy = ours\nsignoff = true\n", ""},
		{pickOptions, "[options]\nstrategy = mine\n", "git-merge-mine"},
	} {
		if got := ProgramIn(c.file, []byte(c.content)); got != c.want {
			t.Errorf("%s with %q: got %q, want %q", c.file, c.content, got, c.want)
		}
	}
}

func TestLeavesWorkTree(t *testing.T) {
	for path, want := range map[string]bool{
		"a/b": false, "..a/b..": false, ".github/.gitignore": false, "sparse/": false,
		"../a": true, "a/../../b": true, "/a": true, ".git/config": true, "sub/.GIT/hooks/update": true,
	} {
		if got := LeavesWorkTree(path); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
