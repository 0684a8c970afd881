// Package e2e tests the real deadbolt binary. docs/testing.md describes the
// harness and the script commands.
package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// scriptCommands holds the commands that only some topics need. Their files
// add them in init.
var scriptCommands = testbed.Commands{}

func TestMain(m *testing.M) { testbed.Main(m) }

// TestScripts runs testdata/TOPIC/NAME.txtar as TestScripts/TOPIC/NAME.
func TestScripts(t *testing.T) {
	t.Parallel()
	scripts, err := filepath.Glob("testdata/*/*.txtar")
	testbed.Must(t, err)
	var topics []string
	for _, script := range scripts {
		topics = append(topics, filepath.Dir(script))
	}
	for _, topic := range slices.Compact(topics) {
		t.Run(filepath.Base(topic), func(t *testing.T) {
			t.Parallel()
			testbed.Scripts(t, topic, scriptCommands)
		})
	}
}
