package state

import (
	"slices"
	"strings"
	"unicode"
)

// RedactCommand returns a command's text on one line, cut short, and without
// what could be a secret: the values of env's secret variables and those in
// secrets, the password and query of a URL, whatever is assigned to or follows a
// name that suggests a secret, and words that look like tokens.
func RedactCommand(text string, env, secrets []string) string {
	const maxText = 300
	for _, secret := range slices.Concat(secretValues(env), secrets) {
		if len(secret) >= minSecret {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	var out strings.Builder
	var hideNext bool
	var previous string
	var closer string // the quote that ends a hidden value
	for word := range strings.FieldsSeq(text) {
		if closer != "" {
			if strings.Contains(word, closer) {
				closer = ""
			}
			continue
		}
		if out.Len() > maxText {
			break
		}
		shown, hidden := splitSecret(stripURLs(word))
		if user, password, ok := strings.Cut(word, ":"); ok && (previous == "-u" || previous == "--user") {
			shown, hidden = user+":", password
		}
		previous = word
		if hideNext && !announcesSecret(word) && word != "=" {
			shown, hidden = "", word
		}
		hideNext = hidden == "" && (announcesSecret(word) || hideNext)
		if hidden != "" {
			shown += redacted
			if quote := hidden[:1]; strings.ContainsAny(quote, `"'`) && strings.Count(hidden, quote) == 1 {
				closer = quote
			}
		}
		out.WriteString(" " + shown)
	}
	if text = strings.TrimPrefix(out.String(), " "); len(text) >= maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

func namesSecret(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"token", "secret", "pass", "key", "credential", "auth", "cookie", "bearer", "pwd"},
		func(word string) bool { return strings.Contains(name, word) })
}

// announcesSecret recognises a flag, a header or a setting whose value is the next word.
func announcesSecret(word string) bool {
	word = strings.ToLower(strings.Trim(word, `"'{`))
	if word == "bearer" || word == "basic" || word == "token" {
		return true
	}
	labels := strings.HasPrefix(word, "-") || strings.HasSuffix(word, ":")
	ends := func(name string) bool { return strings.HasSuffix(word, name) && !strings.Contains(word, ".") }
	return labels && namesSecret(word) && !strings.Contains(word, "=") || slices.ContainsFunc([]string{"password", "_token", "authtoken", "_key"}, ends)
}

// splitSecret divides a word at the point from which it may be a secret.
func splitSecret(word string) (shown, hidden string) {
	if strings.Contains(word, "://") && !strings.Contains(word, "=") {
		return word, ""
	}
	for i, c := range word {
		assigns := c == '=' || c == ':'
		if assigns && i+1 < len(word) && namesSecret(word[max(0, i-40):i]) && strings.Trim(word[i+1:], `"'`) != "" {
			return word[:i+1], word[i+1:]
		}
	}
	for part := range strings.FieldsFuncSeq(word, func(c rune) bool { return strings.ContainsRune(`"'=:/.,;`, c) }) {
		if looksRandom(part) {
			at := strings.Index(word, part)
			return word[:at], word[at:]
		}
	}
	return word, ""
}

// looksRandom leaves commit IDs, which have no capitals, and long names, which have no digits.
func looksRandom(word string) bool {
	const minToken = 20
	prefixed := slices.ContainsFunc([]string{"sk-", "sk_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xox", "npm_", "pypi-", "hf_"},
		func(prefix string) bool { return strings.HasPrefix(word, prefix) })
	return len(word) >= minToken && (prefixed || strings.ContainsFunc(word, unicode.IsDigit) && strings.ContainsFunc(word, unicode.IsUpper))
}
