// Package apparmor writes the profile that lets one deadbolt binary make user
// namespaces where AppArmor restricts them, as on Ubuntu 23.10 and later.
package apparmor

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// packaged is where the .deb installs the binary.
const packaged = "/usr/bin/deadbolt"

// Name returns the profile's name, which is also its file's name in
// /etc/apparmor.d. Each location gets its own, because loading a profile
// replaces any other of the same name.
func Name(binaryPath string) string {
	if binaryPath == packaged {
		return "deadbolt"
	}
	sum := sha256.Sum256([]byte(binaryPath))
	return fmt.Sprintf("deadbolt-%x", sum[:4])
}

// Profile returns the profile for the binary at binaryPath, which must be
// absolute and have its links resolved. It needs AppArmor 4.
func Profile(binaryPath string) string {
	return `# Lets this deadbolt binary make user namespaces. It confines nothing itself.
abi <abi/4.0>,
include <tunables/global>

profile ` + Name(binaryPath) + ` "` + literal(binaryPath) + `" flags=(unconfined) {
  userns,

  include if exists <local/` + Name(binaryPath) + `>
}
`
}

// literal makes a pattern that matches path alone.
func literal(path string) string {
	var b strings.Builder
	for _, c := range []byte(path) {
		if c < ' ' || c > '~' || strings.IndexByte("\"'`$\\*?[]{}^@,#", c) >= 0 {
			fmt.Fprintf(&b, `\x%02x`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
