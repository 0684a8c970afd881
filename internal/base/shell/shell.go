// Package shell picks the shell that runs scripts.
package shell

import "os"

// Script returns the command line that runs a script.
func Script(text string) []string { return []string{Find(), "-c", "--", text} }

// Find returns the system's bash, for which agents write their commands, or
// else /bin/sh. It ignores $PATH and $SHELL: the first may lead into the
// project, and the second may be a shell with another syntax.
func Find() string {
	for _, path := range [...]string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return "/bin/sh"
}
