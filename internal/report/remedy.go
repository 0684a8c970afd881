package report

import (
	"strconv"
	"strings"
)

// GrantKind is the word after `deadbolt allow`.
type GrantKind string

// The kinds of grant. The first group takes values, and the second takes none.
const (
	GrantHost   GrantKind = "host"
	GrantWrite  GrantKind = "write"
	GrantRead   GrantKind = "read"
	GrantSocket GrantKind = "socket"
	GrantEnv    GrantKind = "env"

	GrantTmp        GrantKind = "tmp"
	GrantNamespaces GrantKind = "namespaces"
	GrantListen     GrantKind = "listen"
)

// Remedy is the narrowest way to get past a denial: a grant, a setting or
// advice. The zero value means that there is none.
type Remedy struct {
	Grant   GrantKind `json:"grant,omitempty"`
	Setting string    `json:"setting,omitempty"` // a key below "sandbox", such as "network.allowMachLookup"
	Values  []string  `json:"values,omitempty"`  // what to grant, or to add to the setting; unquoted
	Create  string    `json:"create,omitempty"`  // "file" or "folder", for a path to write that is missing

	// Advice is for what deadbolt cannot do for the user. Beside a grant or a
	// setting, it is the words that lead up to it.
	Advice string `json:"advice,omitempty"`
}

// Allow is the remedy that `deadbolt allow` applies.
func Allow(kind GrantKind, values ...string) Remedy { return Remedy{Grant: kind, Values: values} }

// Set is the remedy of adding values to a list in the settings or, with no
// values, of turning a setting on.
func Set(key string, values ...string) Remedy { return Remedy{Setting: key, Values: values} }

// Advise is a remedy that the user has to carry out.
func Advise(advice string) Remedy { return Remedy{Advice: advice} }

// IsZero reports whether there is no remedy.
func (r Remedy) IsZero() bool { return r.Grant == "" && r.Setting == "" && r.Advice == "" }

// String renders the remedy. A command in it is ready to paste.
func (r Remedy) String() string {
	return strings.TrimSpace(strings.TrimSpace(r.Advice) + " " + r.command())
}

func (r Remedy) command() string {
	switch {
	case r.Setting != "" && len(r.Values) == 0:
		return "set sandbox." + r.Setting
	case r.Setting != "":
		return "add " + strconv.Quote(r.Values[0]) + " to sandbox." + r.Setting
	case r.Grant == "":
		return ""
	}
	words := []string{"deadbolt", "allow", string(r.Grant)}
	if r.Create != "" {
		words = append(words, "--create="+r.Create)
	}
	for _, value := range r.Values {
		words = append(words, Quote(value))
	}
	return strings.Join(words, " ")
}
