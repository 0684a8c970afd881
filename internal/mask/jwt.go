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
// no server accepts. It is not ok for other text, or if no listed claim is there.
func (v *Vault) addToken(m *policy.Mask, token string) (standIn string, ok bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 || decodePart(parts[0])["alg"] == nil {
		return "", false
	}
	header, claims := parts[0], decodePart(parts[1])
	if claims == nil {
		return "", false
	}
	if len(m.Claims) == 0 {
		header = encodePart(jsonObject{"alg": []byte(`"HS256"`), "typ": []byte(`"JWT"`)})
		claims = jsonObject{"sub": []byte(`"deadbolt"`), "exp": []byte("4102444800")} // the year 2100
	} else if !v.maskClaims(m, claims) {
		return "", false
	}
	// The real signature would let the command test guesses at a hidden claim.
	return v.keep(m, token, func(string) string {
		return header + "." + encodePart(claims) + "." + base64.RawURLEncoding.EncodeToString([]byte(rand.Text()))
	}), true
}

func (v *Vault) maskClaims(m *policy.Mask, claims jsonObject) (found bool) {
	for _, name := range m.Claims {
		var value string
		if json.Unmarshal(claims[name], &value) == nil && value != "" {
			claims[name] = []byte(`"` + v.keep(m, value, newStandIn) + `"`)
			found = true
		}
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
