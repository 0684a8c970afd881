package mask

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
)

// Distinctive is the length from which a value is unlikely to occur by chance.
const Distinctive = 8

// Concealing returns the swaps that turn each secret back into its stand-in:
// as it is, in one letter case, escaped for a URL or JSON, or encoded in base64.
func Concealing(secrets []Secret) (pairs []Pair) {
	for _, s := range secrets {
		pairs = append(pairs, Pair{s.Real, s.StandIn})
		for _, escape := range [...]func(string) string{
			EscapeURL, url.QueryEscape, url.PathEscape, EscapeJSON, escapeJSONSlashes, escapeJSONMarkup,
		} {
			pairs = append(pairs, Pair{escape(s.Real), s.StandIn})
		}
		if len(s.Real) < Distinctive {
			continue
		}
		pairs = append(pairs, Pair{strings.ToLower(s.Real), s.StandIn}, Pair{strings.ToUpper(s.Real), s.StandIn})
		for _, encoding := range [...]*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			for offset := range 3 {
				pairs = append(pairs, Pair{base64Core(encoding, s.Real, offset), base64Core(encoding, s.StandIn, offset)})
			}
		}
	}
	return pairs
}

// Copies returns a replacer for text that no mask names. It leaves out short
// secrets: a password "postgres" is also a user's name and a part of PATH.
func (v *Vault) Copies() *Replacer {
	var long []Secret
	for _, s := range v.secrets {
		if len(s.Real) >= 2*Distinctive {
			long = append(long, s)
		}
	}
	return NewReplacer(Concealing(long))
}

// base64Core returns the characters that depend on value alone when it is
// encoded after offset other bytes.
func base64Core(encoding *base64.Encoding, value string, offset int) string {
	encoded := encoding.EncodeToString(append(make([]byte, offset), value...))
	return encoded[(offset*8+5)/6 : (offset+len(value))*8/6]
}

// EscapeURL returns s as it may stand anywhere in a path, query or form.
func EscapeURL(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// EscapeJSON returns s as it stands between the quotes of a JSON string.
func EscapeJSON(s string) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string into memory cannot fail
	return b.String()[1 : b.Len()-len("\"\n")]
}

// escapeJSONSlashes and escapeJSONMarkup also escape what JSON does not
// require, as the encoders of PHP and Go do.
func escapeJSONSlashes(s string) string { return strings.ReplaceAll(EscapeJSON(s), "/", `\/`) }

func escapeJSONMarkup(s string) string {
	data, _ := json.Marshal(s)
	return string(data[1 : len(data)-1])
}
