// Package mask puts stand-ins in the place of secrets, and swaps the two in
// text and in streams.
package mask

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// ErrNoSecret means that a mask's pattern or encoding fits nothing in a text.
var ErrNoSecret = errors.New("found no secret to mask")

// Secret is one real value and what the command sees instead.
type Secret struct {
	Real, StandIn string
	Mask          *policy.Mask
}

// Vault holds the secrets of one run. The zero value is empty. It is filled
// before the command starts, and only read after that.
type Vault struct {
	Memory *Memory // unless nil, gives a secret the stand-in that it had in other vaults

	secrets []Secret
}

// Memory lets the commands of a session see the same stand-ins, which they may
// pass to each other. It is safe for concurrent use.
type Memory struct {
	mu       sync.Mutex
	standIns map[remembered]string
}

type remembered struct{ name, value string }

// recall returns the first stand-in that it was offered for a secret.
func (m *Memory) recall(secret remembered, offered string) string {
	if m == nil {
		return offered
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.standIns == nil {
		m.standIns = map[remembered]string{}
	}
	m.standIns[secret] = cmp.Or(m.standIns[secret], offered)
	return m.standIns[secret]
}

// Secrets lists what has been masked so far.
func (v *Vault) Secrets() []Secret { return v.secrets }

// Mask returns text with stand-ins for the secrets that m finds in it.
func (v *Vault) Mask(m *policy.Mask, text string) (string, error) {
	spans, err := candidates(m, text)
	if err != nil {
		return "", err
	}
	var swaps []Pair
	var pieces []string // plain text and stand-ins by turns
	done, known, found := 0, len(v.secrets), false
	for _, span := range spans {
		value := text[span[0]:span[1]]
		standIn, fits := v.add(m, value)
		swaps = append(swaps, Pair{value, standIn})
		pieces = append(pieces, text[done:span[0]], standIn)
		done, found = span[1], found || fits
	}
	if !found {
		v.secrets = v.secrets[:known]
		if strings.TrimSpace(text) == "" {
			return text, nil
		}
		return "", ErrNoSecret
	}
	pieces = append(pieces, text[done:])
	if m.Duplicates {
		copies := NewReplacer(swaps)
		for i := 0; i < len(pieces); i += 2 {
			pieces[i] = copies.Replace(pieces[i])
		}
	}
	return strings.Join(pieces, ""), nil
}

// candidates returns the start and end of each non-empty piece that may be a secret.
func candidates(m *policy.Mask, text string) (spans [][2]int, err error) {
	pattern := m.Extract
	switch {
	case pattern != "":
	case m.JWT:
		pattern = `(eyJ[\w-]+\.[\w-]+\.[\w-]+)`
	default:
		// A token file's final newline is no part of the token.
		pattern = `(?s)^\s*(.*\S)`
	}
	re, err := Compile(pattern)
	if err != nil {
		return nil, err
	}
	for _, match := range re.FindAllStringSubmatchIndex(text, -1) {
		if match[2] < 0 {
			return nil, errors.New("extract matched without its first group, which must hold the secret")
		}
		if match[2] < match[3] {
			spans = append(spans, [2]int{match[2], match[3]})
		}
	}
	return spans, nil
}

// Compile checks and compiles an extract pattern.
func Compile(pattern string) (*regexp.Regexp, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%w (the syntax is RE2: no look-around, no back-references)", err)
	}
	if re.NumSubexp() == 0 {
		return nil, errors.New("the pattern needs a group in parentheses around the secret")
	}
	return re, nil
}

// add files a value, and says whether it is of the kind that m describes.
func (v *Vault) add(m *policy.Mask, value string) (standIn string, fits bool) {
	if m.JWT {
		return v.addToken(m, value)
	}
	return v.keep(m, value, newStandIn), true
}

// keep files a secret. Equal values of one mask share a stand-in.
func (v *Vault) keep(m *policy.Mask, value string, invent func(string) string) string {
	for _, s := range v.secrets {
		if s.Mask == m && s.Real == value {
			return s.StandIn
		}
	}
	s := Secret{value, v.Memory.recall(remembered{m.Name, value}, invent(value)), m}
	v.secrets = append(v.secrets, s)
	return s.StandIn
}

// newStandIn invents letters and digits, which no encoding alters. It keeps the
// value's length where it can, so that messages keep theirs, and a vendor's
// public prefix, which clients check.
func newStandIn(value string) string {
	const marker, minRandom = "deadbolt", 16
	standIn := vendorPrefix(value)
	length := max(len(value), len(standIn)+minRandom)
	if length-len(standIn) >= len(marker)+minRandom {
		standIn += marker
	}
	for len(standIn) < length {
		standIn += rand.Text()
	}
	return standIn[:length]
}

func vendorPrefix(value string) string {
	const prefixes = "github_pat_ ghp_ gho_ ghu_ ghs_ glpat- npm_ pypi- hf_ xoxb- xoxp- AKIA ASIA " +
		"sk-ant-api03- sk-ant-oat01- sk-ant- sk-proj- sk- sk_live_ sk_test_"
	for prefix := range strings.FieldsSeq(prefixes) {
		if strings.HasPrefix(value, prefix) && len(value) > len(prefix) {
			return prefix
		}
	}
	return ""
}
