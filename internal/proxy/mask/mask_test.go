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
	for _, text := range []string{value, strings.ToUpper(value), url.QueryEscape(value), url.PathEscape(value), EscapeURL(value), EscapeJSON(value), escapeJSONSlashes(value), escapeJSONMarkup(value)} {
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
			b[i] = "ab "[random.IntN(3)]
		}
		return string(b)
	}
	for round := range 10000 {
		pairs := []Pair{{word(6), "X"}, {word(4), "YYYYYYY"}, {word(3), ""}}
		slices.SortStableFunc(pairs, func(a, b Pair) int { return len(b.Old) - len(a.Old) })
		text := word(40)
		want := strings.NewReplacer(pairs[0].Old, pairs[0].New, pairs[1].Old, pairs[1].New, pairs[2].Old, pairs[2].New).Replace(text)
		var pieces []io.Reader
		for piece := range slices.Chunk([]byte(text), 1+random.IntN(8)) {
			pieces = append(pieces, strings.NewReader(string(piece)))
		}
		replacer := [...]func([]Pair) *Replacer{NewReplacer, NewConcealer}[round%2](pairs)
		if err := iotest.TestReader(replacer.Reader(io.MultiReader(pieces...)), []byte(want)); err != nil {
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

func TestCutsOfAStreamConfirmNoGuess(t *testing.T) {
	conceal := NewConcealer([]Pair{{"secret-0123", "x"}})
	for _, before := range []string{"", "line\n", "unbroken-text-before-"} {
		for n := 1; n < len("secret-0123"); n++ {
			right, wrong := before+"secret-0123"[:n], before+"secret-0123"[:n-1]+"X"
			if a, b := conceal.Stream().Append(nil, []byte(right), false), conceal.Stream().Append(nil, []byte(wrong), false); len(a) != len(b) {
				t.Errorf("%q lets %q through, but %q lets %q", right, a, wrong, b)
			}
		}
	}
	for _, message := range []string{"data: sec\n\n", `{"a":"sec"}`, "<a>sec</a>"} {
		if got := conceal.Stream().Append(nil, []byte(message), false); string(got) != message {
			t.Errorf("only %q of %q came through", got, message)
		}
	}
}

// One value that fits must not let the others pass as they are.
func TestEveryFindIsMasked(t *testing.T) {
	jwt := func(claims string) string {
		return encodePart(jsonObject{"alg": []byte(`"none"`)}) + "." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".real-signature"
	}
	m := &policy.Mask{JWT: true, Claims: []string{"key"}, Extract: `=(\S+)`}
	got, err := new(Vault).Mask(m, "="+jwt(`{"key":{"pin":"real"}}`)+" ="+jwt(`{"key":"real"}`)+" ="+jwt(`{"other":1}`)+" =real-and-opaque")
	if err != nil || strings.Contains(got, "real") {
		t.Fatalf("got %q, %v", got, err)
	}
	if shown := decodePart(strings.Split(got, ".")[1]); strings.Contains(string(shown["key"]), "real") {
		t.Errorf("claims %s", shown)
	}
	var v Vault
	if _, err := v.Mask(m, "=real-and-opaque"); !errors.Is(err, ErrNoSecret) || len(v.Secrets()) > 0 {
		t.Errorf("without a token: %v, and %d secrets", err, len(v.Secrets()))
	}
}
