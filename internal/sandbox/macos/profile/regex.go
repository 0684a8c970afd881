package profile

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

// bias says which way an expression errs where Seatbelt's dialect is unknown:
// whether it ignores case as the disk does, and whether it reads bytes or
// characters. What closes a path is wide, and what opens one is narrow.
type bias bool

const (
	wide   bias = true
	narrow bias = false
)

// covering matches what p names and everything below.
func (p pattern) covering(b bias) sbpl.Filter {
	below := sbpl.Match("subpath", p.dir())
	if len(p.glob) == 0 {
		return below
	}
	return sbpl.All(below, sbpl.Match("regex", p.regex(b)+"(/|$)"))
}

// regex only counts the names of the base and leaves their spelling to a
// subpath filter, which the kernel compares as the disk would.
func (p pattern) regex(b bias) string {
	re := "^" + strings.Repeat("/[^/]+", len(p.base))
	for _, name := range p.glob {
		if name == anyDepth {
			re += "(/[^/]+)*"
			continue
		}
		// patternsOf has checked the name.
		expr, _ := nameRegex(name, b)
		re += "/" + expr
	}
	return re
}

// nameRegex translates the pattern for one name. It keeps to classes, groups
// and repetition: Seatbelt has no flags such as (?i).
func nameRegex(name string, b bias) (string, error) {
	var re strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		name = name[size:]
		switch r {
		case '*':
			name = strings.TrimLeft(name, "*")
			re.WriteString("[^/]*")
		case '?':
			re.WriteString(class{negated: true}.regex(b))
		case '[':
			c, rest, err := parseClass(name)
			if err != nil {
				return "", err
			}
			name = rest
			re.WriteString(c.regex(b))
		case '\\':
			if r, size = utf8.DecodeRuneInString(name); size == 0 {
				return "", errors.New("a name in it ends with a backslash")
			}
			name = name[size:]
			fallthrough
		default:
			re.WriteString(runeRegex(r, b))
		}
	}
	return re.String(), nil
}

func runeRegex(r rune, b bias) string {
	switch {
	case strings.ContainsRune(`\.+*?()|[]{}^$`, r):
		return `\` + string(r)
	case r < utf8.RuneSelf && b == wide && unicode.IsLetter(r):
		return "[" + string(unicode.ToLower(r)) + string(unicode.ToUpper(r)) + "]"
	case r < utf8.RuneSelf || b == narrow:
		return string(r)
	}
	// APFS treats the composed and decomposed forms as one name.
	var forms []string
	for c := unicode.SimpleFold(r); ; c = unicode.SimpleFold(c) {
		if forms = append(forms, string(c), norm.NFD.String(string(c))); c == r {
			break
		}
	}
	slices.Sort(forms)
	return "(" + strings.Join(slices.Compact(forms), "|") + ")"
}

// class is a bracket expression over printable ASCII.
type class struct {
	negated bool
	members [utf8.RuneSelf]bool
}

// parseClass reads a class whose opening bracket has been consumed.
func parseClass(s string) (c class, rest string, err error) {
	if c.negated = strings.HasPrefix(s, "!") || strings.HasPrefix(s, "^"); c.negated {
		s = s[1:]
	}
	list, rest, closed := strings.Cut(s, "]")
	if !closed || list == "" {
		return c, "", errors.New("a class in it is empty or holds a slash or a bracket")
	}
	for list != "" {
		low, high := list[0], list[0]
		if list = list[1:]; len(list) >= 2 && list[0] == '-' {
			high, list = list[1], list[2:]
		}
		if low > high {
			return c, "", errors.New("a range in it runs backwards")
		}
		for m := low; m <= high; m++ {
			if m < ' ' || m > '~' || strings.IndexByte(`[]\^/`, m) >= 0 {
				return c, "", errors.New(`a class in it holds one of [ ] \ ^ / or a character outside ASCII`)
			}
			c.members[m] = true
		}
	}
	return c, rest, nil
}

func (c class) regex(b bias) string {
	// Folding the members widens a class and narrows its negation.
	fold := b == bias(!c.negated)
	var list string
	for m := range rune(len(c.members)) {
		inOtherCase := c.members[unicode.ToLower(m)] || c.members[unicode.ToUpper(m)]
		if matches := c.members[m] || fold && inOtherCase; matches && m != '-' {
			list += string(m)
		}
	}
	if c.members['-'] {
		list += "-"
	}
	switch {
	case !c.negated:
		return "[" + list + "]"
	case b == wide:
		// One character outside ASCII is several bytes.
		return "([^/" + list + "]|[^ -~][^ -~]+)"
	}
	return asciiExcept(list)
}

// asciiExcept matches the printable ASCII characters that are not in list.
func asciiExcept(list string) string {
	if list == "" {
		return "[ -.0-~]"
	}
	var plain, special string
	for m := ' '; m <= '~'; m++ {
		switch {
		case m == '/' || strings.ContainsRune(list, m):
		case strings.ContainsRune(`[]\^-`, m):
			special += "|" + runeRegex(m, narrow)
		default:
			plain += string(m)
		}
	}
	return "([" + plain + "]" + special + ")"
}
