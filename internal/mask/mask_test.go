package mask

import (
	"encoding/base64"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestMask(t *testing.T) {
	for _, c := range []struct {
		name       string
		mask       policy.Mask
		text, want string // want has <value> where a stand-in belongs
	}{
		{"whole", policy.Mask{}, " two\nlines\r\n", " <two\nlines>\r\n"},
		{"empty", policy.Mask{Extract: "(x)"}, "\n", "\n"},
		{"extract", policy.Mask{Extract: `password (\S+)`}, "password aa\npassword b/b # aa", "password <aa>\npassword <b/b> # aa"},
		{"duplicates", policy.Mask{Extract: `=(\w+)`, Duplicates: true}, "k=dead # dead", "k=<dead> # <dead>"},
		{"bytes", policy.Mask{}, "\xff\x00\xfe", "<\xff\x00\xfe>"},
	} {
		var v Vault
		got, err := v.Mask(&c.mask, c.text)
		for _, s := range v.Secrets() {
			got = strings.ReplaceAll(got, s.StandIn, "<"+s.Real+">")
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestMaskFailsWithoutQuotingTheText(t *testing.T) {
	for _, m := range []policy.Mask{{Extract: "key=(.*)"}, {Extract: "(x)?hunter"}, {Extract: "hunter"}, {Extract: "(?<=a)(b)"}, {JWT: true}} {
		got, err := new(Vault).Mask(&m, "hunter2 eyJa.b.c")
		if err == nil || got != "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %q, %v", m, got, err)
		}
	}
}

func TestStandInKeepsLengthAndVendorPrefix(t *testing.T) {
	value := "ghp_" + strings.Repeat("z", 36)
	a, b := newStandIn(value), newStandIn(value)
	if len(a) != len(value) || !strings.HasPrefix(a, "ghp_deadbolt") || a == b {
		t.Errorf("stand-ins %q and %q", a, b)
	}
	if short := newStandIn("my_pw"); len(short) != 16 || strings.Contains(short, "my_") {
		t.Errorf("stand-in %q", short)
	}
}

func TestMaskToken(t *testing.T) {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	token := encode(`{"alg":"RS256"}`) + "." + encode(`{"iss":"me","key":"inner-secret"}`) + ".c2lnbmF0dXJl"
	for _, claims := range [][]string{nil, {"key", "absent"}} {
		var v Vault
		got, err := v.Mask(&policy.Mask{JWT: true, Claims: claims}, token)
		parts := strings.Split(got, ".")
		if err != nil || len(parts) != 3 || parts[2] == "c2lnbmF0dXJl" || decodePart(parts[0])["alg"] == nil {
			t.Fatalf("got %q, %v", got, err)
		}
		shown := decodePart(parts[1])
		if strings.Contains(string(shown["key"]), "inner") || (string(shown["iss"]) == `"me"`) != (claims != nil) {
			t.Errorf("claims %s", shown)
		}
		if last := v.Secrets()[len(v.Secrets())-1]; last.Real != token || last.StandIn != got {
			t.Errorf("the token is not filed: %+v", last)
		}
	}
	if _, err := new(Vault).Mask(&policy.Mask{JWT: true, Claims: []string{"absent"}}, token); !errors.Is(err, ErrNoSecret) {
		t.Errorf("with no listed claim: %v", err)
	}
}

func TestConcealingCoversEncodings(t *testing.T) {
	const value = `s3cr/t+"va lue"&>>>???0123`
	r := NewReplacer(Concealing([]Secret{{Real: value, StandIn: newStandIn(value)}}))
	for _, text := range []string{value, url.QueryEscape(value), url.PathEscape(value), EscapeURL(value), EscapeJSON(value), escapeJSONSlashes(value), escapeJSONMarkup(value)} {
		if got := r.Replace(text); !strings.HasPrefix(got, "deadbolt") {
			t.Errorf("%q became %q", text, got)
		}
	}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		for _, user := range []string{"", "a", "ab", "abc:"} {
			got, err := encoding.DecodeString(r.Replace(encoding.EncodeToString([]byte(user + value + "!"))))
			if err != nil || !strings.Contains(string(got), "eadbolt") {
				t.Errorf("after %q: %q, %v", user, got, err)
			}
		}
	}
}

// However a stream is cut, the result is that of strings.Replacer on the whole.
func TestStreamMatchesWholeReplacement(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(most int) string {
		b := make([]byte, 1+random.IntN(most))
		for i := range b {
			b[i] = "ab"[random.IntN(2)]
		}
		return string(b)
	}
	for range 5000 {
		pairs := []Pair{{word(6), "X"}, {word(4), "YYYYYYY"}, {word(3), ""}}
		slices.SortStableFunc(pairs, func(a, b Pair) int { return len(b.Old) - len(a.Old) })
		text := word(40)
		want := strings.NewReplacer(pairs[0].Old, pairs[0].New, pairs[1].Old, pairs[1].New, pairs[2].Old, pairs[2].New).Replace(text)
		var pieces []io.Reader
		for piece := range slices.Chunk([]byte(text), 1+random.IntN(8)) {
			pieces = append(pieces, strings.NewReader(string(piece)))
		}
		if err := iotest.TestReader(NewReplacer(pairs).Reader(io.MultiReader(pieces...)), []byte(want)); err != nil {
			t.Fatalf("%q with %q: %v", text, pairs, err)
		}
	}
}

func TestBrokenStreamDropsTheStartOfASecret(t *testing.T) {
	src := io.MultiReader(strings.NewReader("a secr"), iotest.ErrReader(io.ErrUnexpectedEOF))
	got, err := io.ReadAll(NewReplacer([]Pair{{"secret", "x"}}).Reader(src))
	if string(got) != "a " || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}
