package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// minVersion is the oldest Claude Code that deadbolt is tested with. Much older
// ones let a command through when its hook fails.
const minVersion = "2.1.358"

const queryTimeout = time.Minute

// client is the user's Claude Code.
type client struct {
	path string
	env  environment
}

func (c client) query(ctx context.Context, dir, input string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.path, args...)
	cmd.Dir, cmd.Env, cmd.Stdin = dir, c.env, strings.NewReader(input)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, report.Escape(string(bytes.TrimSpace(exit.Stderr))))
	}
	return out, err
}

func (c client) checkVersion(ctx context.Context) error {
	out, err := c.query(ctx, "", "", "--version")
	if err != nil {
		return fmt.Errorf("%s --version: %w", c.path, err)
	}
	version, _, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	if slices.Compare(versionNumbers(version), versionNumbers(minVersion)) < 0 {
		return fmt.Errorf("%s is version %q, and Claude Code %s or later is needed\n  to fix it: claude update", c.path, version, minVersion)
	}
	return nil
}

func versionNumbers(version string) []int {
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch) // what is not a number counts as 0
	return []int{major, minor, patch}
}

// checkSettings asks the client what it makes of a settings file. One value of
// the wrong type makes it skip the whole file without a word, and deadbolt's
// hook and pins with it.
func (c client) checkSettings(ctx context.Context, file, prefix string) error {
	const request = `{"type":"control_request","request_id":"1","request":{"subtype":"get_settings"}}` + "\n"
	out, err := c.query(ctx, filepath.Dir(file), request, "--bare", "--print", "--verbose", "--input-format=stream-json",
		"--output-format=stream-json", "--setting-sources=", "--strict-mcp-config", "--no-session-persistence", "--settings="+file)
	if err != nil {
		return fmt.Errorf("ask Claude Code to check --settings: %w", err)
	}
	var faults []string
	for line := range bytes.Lines(out) {
		var message struct {
			Response struct {
				Response struct {
					Effective object
					Errors    []struct{ Path, Message string }
				}
			}
		}
		if json.Unmarshal(line, &message) != nil {
			continue
		}
		answer := message.Response.Response
		if answer.Effective.env()[prefixVariable] == prefix {
			return nil
		}
		for _, fault := range answer.Errors {
			faults = append(faults, ": "+report.Escape(fault.Path+": "+fault.Message))
		}
	}
	return errors.New("--settings would be ignored by Claude Code, and deadbolt's own with it" + strings.Join(faults, ""))
}
