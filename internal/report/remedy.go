package report

import (
	"strings"
)

// GrantKind is the word after `deadbolt allow`.
type GrantKind string

// The kinds of grant. The first group takes values, and the second takes none.
const (
	GrantHost    GrantKind = "host"
	GrantWrite   GrantKind = "write"
	GrantRead    GrantKind = "read"
	GrantSocket  GrantKind = "socket"
	GrantEnv     GrantKind = "env"
	GrantSetting GrantKind = "setting" // a key, and then the values for its list if it has one

	GrantTmp        GrantKind = "tmp"
	GrantNamespaces GrantKind = "namespaces"
	GrantListen     GrantKind = "listen"
	GrantGnuPG      GrantKind = "gpg" // the agent's socket and the public keyring
)

// shortNames lists the settings that have a kind of grant to themselves.
var shortNames = [...]struct {
	kind GrantKind
	key  string
}{
	{GrantEnv, "passEnv"}, {GrantSocket, "network.allowUnixSockets"}, {GrantTmp, "filesystem.privateTmp"},
	{GrantNamespaces, "allowNestedUserNamespaces"}, {GrantListen, "network.allowLocalBinding"},
}

// Setting returns the key that k is short for, or "".
func (k GrantKind) Setting() string {
	for _, short := range shortNames {
		if short.kind == k {
			return short.key
		}
	}
	return ""
}

// Remedy is the narrowest way to get past a denial: a grant or
// advice. The zero value means that there is none.
type Remedy struct {
	Grant  GrantKind `json:"grant,omitempty"`
	Values []string  `json:"values,omitempty"` // what to grant, unquoted
	Create string    `json:"create,omitempty"` // "file" or "folder", for a path to write that is missing

	// Advice is for what deadbolt cannot do for the user. Beside a grant,
	// it is the words that lead up to it.
	Advice string `json:"advice,omitempty"`
}

// Allow is the remedy that `deadbolt allow` applies.
func Allow(kind GrantKind, values ...string) Remedy { return Remedy{Grant: kind, Values: values} }

// Set is the remedy of adding values to a list in the settings or, with no
// values, of turning a setting on. The key is below "sandbox".
func Set(key string, values ...string) Remedy {
	for _, short := range shortNames {
		if short.key == key {
			return Allow(short.kind, values...)
		}
	}
	return Allow(GrantSetting, append([]string{key}, values...)...)
}

// Advise is a remedy that the user has to carry out.
func Advise(advice string) Remedy { return Remedy{Advice: advice} }

// After returns advice that ends in r's command, for one that the user has to complete.
func (r Remedy) After(advice string) Remedy { return Advise(advice + " " + r.command()) }

// Exclude is the remedy for a command that cannot work in any sandbox.
func Exclude() Remedy {
	return Set("excludedCommands", "COMMAND").After("run this one command outside the sandbox; to let agents ask for that:")
}

// IsZero reports whether there is no remedy.
func (r Remedy) IsZero() bool { return r.Grant == "" && r.Advice == "" }

// String renders the remedy. A command in it is ready to paste.
func (r Remedy) String() string {
	return strings.TrimSpace(strings.TrimSpace(r.Advice) + " " + r.command())
}

func (r Remedy) command() string {
	if r.Grant == "" {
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
