package main

import (
	"fmt"
	"os"
	"strings"
)

func init() {
	// save-environ FILE
	probes["save-environ"] = func(args []string) error {
		return os.WriteFile(args[0], []byte(strings.Join(os.Environ(), "\x00")), 0o600)
	}
	// args ARG...: prints each, quoted
	probes["args"] = func(args []string) error {
		_, err := fmt.Printf("%q\n", args)
		return err
	}
}
