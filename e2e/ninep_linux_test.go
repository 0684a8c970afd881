package e2e

import (
	"os"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Landlock knows a file by its inode, and 9p makes a new one at each look-up.
func TestProjectOn9P(t *testing.T) {
	t.Parallel()
	mount := os.Getenv("DEADBOLT_TEST_9P")
	if mount == "" {
		t.Skip("needs the 9p mount that scripts/test-in-qemu provides")
	}
	engines := []string{testbed.Engine()}
	if testbed.Guard() {
		engines = append(engines, "landlock")
	}
	for _, engine := range engines {
		b := testbed.New(t)
		drive, err := os.MkdirTemp(mount, "")
		testbed.Must(t, err)
		defer os.RemoveAll(drive)
		for _, name := range []string{"key", "notes", "docs/manual", "project/source", "granted/old"} {
			b.Write(drive+"/"+name, "text of "+name+"\n")
		}
		in := func(args ...string) testbed.Result {
			cmd := b.Command("deadbolt", args...)
			cmd.Dir = drive + "/project"
			return b.Start(cmd).Wait()
		}
		const work = `cat source ../notes ../docs/manual ../key; echo new > ../granted/new; echo > ../docs/new; echo > .envrc`
		in("run", "--engine", engine, "--deny-read", drive+"/key", "--allow-write", drive+"/granted", "-c", work).
			Out("text of project/source").Out("text of notes").Out("text of docs/manual").Lacks("text of key")
		for name, want := range map[string]bool{"granted/new": true, "docs/new": false, "project/.envrc": false} {
			if b.Exists(drive+"/"+name) != want {
				t.Errorf("%s engine: %s exists: %v", engine, name, !want)
			}
		}
		in("doctor", "--engine", engine).OK().Out("pass  files work on this project's disk").Out("pass  protected names hold on this")
	}
}
