package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// checkSettings asks the client what it makes of a settings file. One value of
// the wrong type makes it skip the whole file without a word, and deadbolt's
// hook and pins with it.
func (r *run) checkSettings(ctx context.Context, file string) error {
	const request = `{"type":"control_request","request_id":"1","request":{"subtype":"get_settings"}}` + "\n"
	out, err := r.Program.Query(ctx, filepath.Dir(file), r.Env.Without(prefixVariable), request,
		"--bare", "--print", "--verbose", "--input-format=stream-json",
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
		if envOf(answer.Effective)[prefixVariable] == r.prefix {
			return nil
		}
		for _, fault := range answer.Errors {
			faults = append(faults, ": "+report.Escape(fault.Path+": "+fault.Message))
		}
	}
	return errors.New("--settings would be ignored by Claude Code, and deadbolt's own with it" + strings.Join(faults, ""))
}
