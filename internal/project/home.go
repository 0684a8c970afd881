package project

import (
	"fmt"
	"os/user"
	"path/filepath"
)

// AccountHome returns the home folder in the user database, or "" if there is
// none. It can differ from $HOME, and ssh goes by it.
func AccountHome() string {
	account, err := user.Current()
	if err != nil || !filepath.IsAbs(account.HomeDir) {
		return ""
	}
	return filepath.Clean(account.HomeDir)
}

func homeDir(fromEnv string) (string, error) {
	home := fromEnv
	if home == "" {
		home = AccountHome()
	}
	if !filepath.IsAbs(home) {
		return "", fmt.Errorf("HOME is %q: set it to the absolute path of your home folder, so that its credentials can be hidden", fromEnv)
	}
	return filepath.Clean(home), nil
}
