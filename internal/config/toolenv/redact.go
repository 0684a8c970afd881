package toolenv

import (
	"bytes"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// removed stands where a secret was, so that the file explains itself.
const removed = "deadbolt removed a credential here"

// secretKey reports whether a setting's name says that its value is secret.
func secretKey(key string) bool {
	key = strings.Trim(key, " \t\"'")
	// In .npmrc a registry's address comes first, and may hold any word.
	return policy.SecrecyOf(key[strings.LastIndexAny(key, ":/")+1:]) >= policy.ProbablySecret
}

// reference reports whether a value only names a variable, or holds nothing.
func reference(value string) bool {
	value = strings.Trim(value, " \t\r\n\"'")
	isVariable := strings.HasPrefix(value, "${") && strings.Index(value, "}") == len(value)-1 && !strings.Contains(value, "-")
	return value == "" || value == "true" || value == "false" || isVariable
}

// redactLines serves INI, properties, TOML and YAML files alike: it replaces
// each setting with a secret name by a comment, even one that was commented
// out, and takes the logins out of URLs.
func redactLines(content []byte) []byte {
	var out strings.Builder
	lines := slices.Collect(strings.Lines(string(redactURLs(content))))
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		value, secret := secretSetting(line)
		more := continuation(line, value, lines[i+1:])
		if !secret || more == 0 && reference(value) {
			out.WriteString(line)
			continue
		}
		out.WriteString(line[:indent(line)] + "# " + removed + "\n")
		i += more
	}
	return []byte(out.String())
}

// secretSetting finds a secret name before a separator. It looks at each one,
// since a line may hold an inline table, or a key that is an address.
func secretSetting(line string) (value string, ok bool) {
	text := strings.TrimLeft(line, " \t#;!")
	if strings.HasPrefix(text, "[") || strings.HasPrefix(text, removed) {
		return "", false
	}
	start, first := 0, true
	for i, c := range text {
		switch c {
		case '{', ',', '?', '&':
			start, first = i+1, true
		case ' ', '\t', ':', '=':
			key, rest := text[start:i], text[i+1:]
			if !first || strings.TrimSpace(key) == "" {
				continue
			}
			address := strings.Contains(key, "/") || strings.HasPrefix(rest, "/") || strings.HasPrefix(key, "@")
			if c == ':' && address {
				continue
			}
			// A blank separates in .yarnrc and in properties, but also in prose.
			prose := (c == ' ' || c == '\t') && len(strings.Fields(rest)) > 1 && !strings.ContainsAny(strings.TrimSpace(rest)[:1], `=:"`)
			if secretKey(key) && !prose {
				return strings.TrimLeft(rest, " \t=:"), true
			}
			first = false
		}
	}
	return "", false
}

// continuation counts the further lines that a value runs over.
func continuation(line, value string, rest []string) (n int) {
	value = strings.TrimSpace(value)
	for _, quotes := range [...]string{`"""`, `'''`} {
		if strings.Count(value, quotes) == 1 {
			return min(len(rest), 1+slices.IndexFunc(append(slices.Clip(rest), quotes), func(l string) bool { return strings.Contains(l, quotes) }))
		}
	}
	block := value == "" || value[0] == '|' || value[0] == '>'
	for last := line; n < len(rest); last, n = rest[n], n+1 {
		escaped := strings.HasSuffix(strings.TrimRight(last, "\r\n"), `\`)
		if nested := block && indent(rest[n]) > indent(line); !escaped && !nested {
			break
		}
	}
	return n
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// redactURLs takes the login out of each URL. A name without a password goes
// too, since that is how tokens are often given, except for ssh.
func redactURLs(content []byte) []byte {
	if !bytes.Contains(content, []byte("@")) {
		return content
	}
	var out []byte
	for {
		before, rest, found := bytes.Cut(content, []byte("://"))
		out = append(out, before...)
		if !found {
			return out
		}
		out = append(out, "://"...)
		end := bytes.IndexAny(rest, "/ \t\r\n\"<")
		if end < 0 {
			end = len(rest)
		}
		at := bytes.LastIndexByte(rest[:end], '@')
		if at >= 0 && (!bytes.HasSuffix(before, []byte("ssh")) || bytes.Contains(rest[:at], []byte(":"))) {
			rest = rest[at+1:]
		}
		content = rest
	}
}

// redactXML empties the elements of Maven's settings that hold secrets. It
// works on the text, so that a file without any comes back unchanged.
func redactXML(content []byte) []byte {
	var out strings.Builder
	rest := string(redactURLs(content))
	inHeaders := false
	for {
		before, after, found := strings.Cut(rest, "<")
		out.WriteString(before)
		if !found {
			return []byte(out.String())
		}
		out.WriteByte('<')
		rest = after
		end := strings.IndexAny(after, "<>")
		if end <= 0 || after[end] == '<' {
			continue
		}
		name, _, _ := strings.Cut(strings.Join(strings.Fields(after[:end]), " "), " ")
		if strings.HasSuffix(name, "httpHeaders") {
			inHeaders = name[0] != '/'
		}
		// privateKey is the path of a key, which is hidden in its own right.
		secret := secretKey(name) && name != "privateKey" || inHeaders && name == "value"
		if value, _, ok := strings.Cut(after[end+1:], "</"+name); ok && secret && after[end-1] != '/' && !reference(value) {
			// Not a comment: the element may itself be inside one.
			out.WriteString(after[:end+1] + removed)
			rest = after[end+1+len(value):]
		}
	}
}

func stripXMLComments(text string) string {
	var out strings.Builder
	for text != "" {
		before, comment, _ := strings.Cut(text, "<!--")
		out.WriteString(before)
		_, text, _ = strings.Cut(comment, "-->")
	}
	return out.String()
}
