package claude

import (
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
)

// Claude Code hands the prefix one script for each of the agent's commands:
//
//	PREAMBLE && eval 'COMMAND' < /dev/null && pwd -P >| /tmp/claude-1a2b-cwd
//
// The preamble sources the snapshot of the user's shell. The ending is added
// after the command, so no command or setting can take it away.
const (
	evalWord  = "&& eval "
	nullInput = " < /dev/null"
	recordCwd = " && pwd -P >| "
)

// script is the text that the prefix was given.
type script struct {
	body    string // without the ending
	cwdFile string // empty if the ending is not the one above
}

func parseScript(text, temp string) script {
	i := strings.LastIndex(text, recordCwd)
	if i < 0 {
		return script{body: text}
	}
	file := unquote(text[i+len(recordCwd):])
	if filepath.Dir(file) != temp || !strings.HasSuffix(file, "-cwd") {
		return script{body: text}
	}
	return script{body: text[:i], cwdFile: file}
}

// fromHarness reports whether text is a hook, an MCP server or the status line,
// which the user configured and which run outside the sandbox. Every sign has
// to agree; whatever is in doubt is the agent's. A project can set
// CLAUDE_PROJECT_DIR for all commands, but Claude Code itself adds the ending
// and marks AI_AGENT after the settings have been applied.
func fromHarness(text, temp string, env launch.Env) bool {
	return env.Get("CLAUDE_PROJECT_DIR") != "" &&
		env.Get("AI_AGENT") != "" && !strings.HasSuffix(env.Get("AI_AGENT"), "_agent") &&
		!strings.Contains(text, recordCwd) &&
		!strings.Contains(text, temp+"/claude-") &&
		!strings.Contains(text, "/shell-snapshots/snapshot-")
}

const quotedQuote = `'"'"'`

// quote makes one word of s in the way Claude Code does.
func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", quotedQuote) + "'" }

// unquote undoes quote. Claude Code leaves a plain word bare.
func unquote(word string) string {
	if inner, quoted := strings.CutPrefix(word, "'"); quoted {
		return strings.ReplaceAll(strings.TrimSuffix(inner, "'"), quotedQuote, "'")
	}
	return word
}

// command returns the agent's own text, for explanations and muting only.
func (s script) command() string {
	_, word, found := strings.Cut(s.body, evalWord)
	if !found {
		return s.body
	}
	return unquote(strings.TrimSuffix(word, nullInput))
}

// ticketID returns the ticket that the command's first line names, if any.
func (s script) ticketID() (id string, found bool) {
	_, command, _ := strings.Cut(s.body, evalWord+"'")
	return launch.TicketID(command)
}

// swap returns the body with another command in place of the given one. It
// fails unless the script runs exactly that command and nothing after it.
func (s script) swap(command, replacement string) (string, bool) {
	body, hadInput := strings.CutSuffix(s.body, nullInput)
	preamble, ok := strings.CutSuffix(body, evalWord+quote(command))
	body = preamble + evalWord + quote(replacement)
	if hadInput {
		body += nullInput
	}
	return body, ok
}
