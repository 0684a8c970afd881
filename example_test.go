//go:build linux || darwin

package deadbolt_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt"
)

// The working directory is the project: a command writes there and nowhere else.
func ExampleCommand() {
	ctx := context.Background()
	out, err := deadbolt.Command(ctx, "sh", "-c", "echo hello > greeting && cat greeting").Output()
	fmt.Println(strings.TrimSpace(string(out)), err)

	err = deadbolt.Command(ctx, "sh", "-c", "touch ~/.bashrc").Run()
	fmt.Println(err)
	// Output:
	// hello <nil>
	// exit status 1
}

func ExampleDenial() {
	if err := os.WriteFile("secret.txt", []byte("hush"), 0o600); err != nil {
		log.Fatal(err)
	}
	cmd := deadbolt.Command(context.Background(), "cat", "secret.txt")
	cmd.Config.DenyRead = []string{"secret.txt"}
	cmd.OnDenial = func(d deadbolt.Denial) { fmt.Println("blocked:", d.Kind, filepath.Base(d.Target)) }
	if exit, ok := errors.AsType[*deadbolt.ExitError](cmd.Run()); ok {
		fmt.Println("status:", exit.Code)
	}
	// Output:
	// blocked: read secret.txt
	// status: 1
}

// The connection waits while Ask decides about a host that no rule covers.
func ExampleQuestion() {
	cmd := deadbolt.Command(context.Background(), "npm", "install")
	cmd.Config.AllowHosts = []string{"registry.npmjs.org"}
	cmd.Ask = func(_ context.Context, q deadbolt.Question) deadbolt.Answer {
		if q.Request == "" && q.Host == "github.com:443" {
			return deadbolt.AllowOnce
		}
		return deadbolt.Refuse
	}
	cmd.Stdout, cmd.Stderr, cmd.Explain = os.Stdout, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
}

// An agent's commands pass the permission rules first.
func ExampleGate() {
	const rules = `{"permissions": {"ask": ["Bash(rm *)"], "deny": ["Bash(git push *)"]}}`
	for _, script := range []string{"touch a b", "rm a", "rm b && git push"} {
		cmd := deadbolt.Gate(context.Background(), script)
		cmd.Config.Settings = []string{rules}
		cmd.Confirm = func(_ context.Context, d deadbolt.Decision) bool {
			// A real program would show d.Prompt to its user.
			fmt.Println("asked; sandboxed:", d.Sandboxed)
			return d.Sandboxed
		}
		fmt.Printf("%s: refused: %v\n", script, errors.Is(cmd.Run(), deadbolt.ErrRefused))
	}
	// Output:
	// touch a b: refused: false
	// asked; sandboxed: true
	// rm a: refused: false
	// rm b && git push: refused: true
}

func ExampleCmd_Decide() {
	cmd := deadbolt.Gate(context.Background(), "make install")
	cmd.DangerouslyDisableSandbox = true
	d, err := cmd.Decide()
	fmt.Println(d.Action, d.Sandboxed, err)
	// Output: ask false <nil>
}

// What one command starts, the next can stop.
func ExampleSession() {
	var session deadbolt.Session
	defer session.Close()
	for _, script := range []string{"sleep 600 & echo $! >sleep.pid", "kill $(cat sleep.pid) && echo stopped"} {
		cmd := deadbolt.Command(context.Background(), "sh", "-c", script)
		cmd.Session, cmd.Stdout = &session, os.Stdout
		if err := cmd.Run(); err != nil {
			fmt.Println(err)
		}
	}
	// Output: stopped
}
