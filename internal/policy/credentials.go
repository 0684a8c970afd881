package policy

import "slices"

// Credentials holds the secrets that the command may not see. An entry in
// "deny" mode is not here: it is a rule of Files.DenyRead or Env.Withhold.
type Credentials struct {
	// NoPreset leaves the well-known stores readable and the well-known
	// variables in place.
	NoPreset Setting[bool]

	Variables []Mask
	Files     []Mask
	Plaintext Setting[bool] // real values may also be sent without TLS

	AWSPairs []AWSPair
	SigV4    SigV4
}

// Mask is a variable or file in which the command sees stand-ins for secrets.
type Mask struct {
	Name string // the variable, or the file's absolute path

	Extract    string   // a regular expression whose first group is a secret; empty for the whole
	JWT        bool     // secrets are JSON Web Tokens, and so are their stand-ins
	Claims     []string // with JWT: the only claims that are hidden
	Duplicates bool     // also hide copies of a secret that Extract does not find
	NoMatch    NoMatch

	Hosts []HostRule // where the real value goes
	Into  Parts      // and in which parts of a request

	Barred string // why a file stays hidden instead, if it does

	Source Source
}

// NoMatch says what happens to a variable or file in which no secret is found.
type NoMatch uint8

// The choices.
const (
	NoMatchError NoMatch = iota // nothing runs
	NoMatchDeny                 // the command does not get it
	NoMatchWarn                 // the command gets it as it is
)

// Parts is a set of parts of a request.
type Parts uint8

// The parts.
const (
	PartHeaders Parts = 1 << iota
	PartURL
	PartBody
)

// AWSPair names the masked variables that make up one AWS credential.
type AWSPair struct {
	KeyID, Secret string
	Token         string // empty for a lasting key
	Source        Source
}

// SigV4 says which AWS requests that cannot be signed again are forwarded with
// their worthless signature. The others are refused.
type SigV4 struct {
	Streaming, Presigned, Asymmetric Setting[bool]
}

// Masks reports whether commands get the variable name with a stand-in for its value.
func (c Credentials) Masks(name string) bool {
	return slices.ContainsFunc(c.Variables, func(m Mask) bool { return m.Name == name && m.Barred == "" })
}
