package testbed

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

// Standalone gives a program that is not a test the suite's namespaces and
// unprivileged user. It starts the program again with the same arguments, so
// main must reach this call each time.
//
// install runs outside, and fills a folder that every user can read. work runs
// inside, and gets that folder and one of its own. Both are removed afterwards.
func Standalone(install func(ctx context.Context, shared string) error, work func(shared, own string) error) error {
	switch own := os.Getenv(dirVar); os.Getenv(stageVar) {
	case "tests":
		return work(filepath.Dir(own), own)
	case "isolate":
		return isolate()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	syscall.Umask(0o022)
	shared, err := suiteDir()
	if err != nil {
		return err
	}
	defer removeAll(shared)
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(shared, "suite.test"), self, 0o755); err != nil {
		return err
	}
	if err := install(ctx, shared); err != nil {
		return err
	}
	uid := os.Getuid()
	if uid == 0 {
		uid = unprivilegedID
	}
	own := filepath.Join(shared, "own")
	if err := os.Mkdir(own, 0o755); err != nil {
		return err
	}
	if err := os.Chown(own, uid, groupOf(uid)); err != nil {
		return err
	}
	env := append(os.Environ(), dirVar+"="+own, fmt.Sprint(uidVar, "=", uid))
	return runIsolated(stageCommand(ctx, shared, "isolate", os.Args[1:], env))
}
