package state

import (
	"strings"
	"unicode/utf8"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	redacted = "[redacted]"
	// minSecret keeps values such as "true" from being taken for secrets.
	minSecret = 8
	maxField  = 1024
)

// redact removes from an entry what could be a secret: the password and query
// of a URL, a command's arguments, and the value of any variable in env whose
// name suggests one.
func redact(e Entry, env []string) Entry {
	if namesCommand := e.Kind == report.KindExec && e.Remedy.Grant != report.GrantNamespaces; namesCommand {
		e.Target = program(e.Target)
		if e.Remedy.Grant == "" {
			e.Fix = "" // advice may quote the command
		}
	}
	secrets := secretValues(env)
	for _, field := range []*string{&e.Target, &e.Rule, &e.Source, &e.Fix} {
		text := stripURLs(*field)
		for _, secret := range secrets {
			text = strings.ReplaceAll(text, secret, redacted)
		}
		if text = report.Escape(text); len(text) > maxField {
			text = strings.ToValidUTF8(text[:maxField], "") + "…"
		}
		*field = text
	}
	// With a part changed, here or by JSON, the remedy would grant something else.
	if e.Fix != e.Remedy.String() || !utf8.ValidString(strings.Join(e.Remedy.Values, " ")) {
		e.Remedy = report.Remedy{}
	}
	return e
}

// program returns a command's first word. After an assignment it gives up,
// since the quoted value may go on for any number of words.
func program(command string) string {
	name, rest, _ := strings.Cut(strings.Join(strings.Fields(command), " "), " ")
	if variable, _, assigns := strings.Cut(name, "="); assigns {
		return variable + "=…"
	}
	if rest != "" {
		return name + " …"
	}
	return name
}

func stripURLs(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		scheme, rest, isURL := strings.Cut(word, "://")
		if !isURL {
			continue
		}
		if end := strings.IndexAny(rest, "?#"); end >= 0 {
			rest = rest[:end]
		}
		authority, _, _ := strings.Cut(rest, "/")
		words[i] = scheme + "://" + rest[strings.LastIndexByte(authority, '@')+1:]
	}
	return strings.Join(words, " ")
}

func secretValues(env []string) []string {
	var values []string
	for _, assignment := range env {
		name, value, _ := strings.Cut(assignment, "=")
		// A path says where a secret is, and denials need to name it.
		if policy.SecrecyOf(name) != policy.NotSecret && len(value) >= minSecret && value[0] != '/' {
			values = append(values, value, strings.ToLower(value)) // host names are logged in lower case
		}
	}
	return values
}
