package mask

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

type jsonObject = map[string]json.RawMessage

// addToken files a JSON Web Token under a stand-in that clients can parse and
// no server accepts. Other text, and a token with no listed claim, is masked too
// but does not fit.
func (v *Vault) addToken(m *policy.Mask, token string) (standIn string, fits bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 || decodePart(parts[0])["alg"] == nil || decodePart(parts[1]) == nil {
		return v.keep(m, token, newStandIn), false
	}
	header, claims := parts[0], decodePart(parts[1])
	if fits = len(m.Claims) == 0; fits {
		header = encodePart(jsonObject{"alg": []byte(`"HS256"`), "typ": []byte(`"JWT"`)})
		claims = jsonObject{"sub": []byte(`"deadbolt"`), "exp": []byte("4102444800")} // the year 2100
	} else {
		fits = v.maskClaims(m, claims)
	}
	// The real signature would let the command test guesses at a hidden claim.
	return v.keep(m, token, func(string) string {
		return header + "." + encodePart(claims) + "." + base64.RawURLEncoding.EncodeToString([]byte(rand.Text()))
	}), fits
}

func (v *Vault) maskClaims(m *policy.Mask, claims jsonObject) (found bool) {
	for _, name := range m.Claims {
		if claims[name] == nil {
			continue
		}
		// Only text is filed by itself: a number would match all over a download.
		standIn := newStandIn("")
		if value := ""; json.Unmarshal(claims[name], &value) == nil && value != "" {
			standIn = v.keep(m, value, newStandIn)
		}
		claims[name], found = []byte(`"`+standIn+`"`), true
	}
	return found
}

func decodePart(part string) (object jsonObject) {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(part, "="))
	if err != nil || json.Unmarshal(data, &object) != nil {
		return nil
	}
	return object
}

func encodePart(object jsonObject) string {
	data, _ := json.Marshal(object) // every value was parsed or is a literal
	return base64.RawURLEncoding.EncodeToString(data)
}
