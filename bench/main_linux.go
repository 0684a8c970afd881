package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

type options struct {
	rows     []row
	rounds   int
	peers    []string
	binary   string
	against  string
	skip     *regexp.Regexp
	fraction int
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	switch filepath.Base(os.Args[0]) {
	case clientName:
		return client(os.Args[1:])
	case helperName:
		return helper(os.Args[1:])
	}
	o, err := parseFlags()
	if err != nil {
		return err
	}
	return testbed.Standalone(o.install, o.work)
}

func parseFlags() (options, error) {
	var o options
	var names []string
	for _, r := range rows() {
		names = append(names, r.name)
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError) // the test harness has its own
	chosen := flags.String("rows", strings.Join(names, ","), "the rows to measure")
	peers := flags.String("peers", "srt,codex", "the other sandboxes to time, if they are on PATH")
	flags.IntVar(&o.rounds, "rounds", 0, "rounds for every row, in place of its own number")
	flags.IntVar(&o.fraction, "shrink", 1, "divide the size of each workload by `N`, for a quick look")
	flags.StringVar(&o.binary, "binary", "", "time this deadbolt `FILE` instead of building one")
	flags.StringVar(&o.against, "against", "", "also time this other deadbolt `FILE`")
	flags.Func("skip", "leave out the contenders that match `REGEXP`", func(s string) (err error) {
		o.skip, err = regexp.Compile(s)
		return err
	})
	_ = flags.Parse(os.Args[1:]) // it exits on an error
	if flags.NArg() > 0 || o.rounds < 0 || o.fraction < 1 {
		return o, errors.New("unexpected argument or number; see -help")
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return o, fmt.Errorf("no row %q: there are %s", name, strings.Join(names, ", "))
		}
		o.rows = append(o.rows, rows()[i])
	}
	o.peers = strings.FieldsFunc(*peers, func(r rune) bool { return r == ',' })
	for _, name := range o.peers {
		if name != "srt" && name != "codex" {
			return o, fmt.Errorf("no peer %q: there are srt and codex", name)
		}
	}
	return o, nil
}

// install puts the programs where the unprivileged user can run them.
func (o options) install(ctx context.Context, shared string) error {
	for name, source := range map[string]string{clientName: "/proc/self/exe", helperName: "/proc/self/exe", "deadbolt": o.binary, againstName: o.against} {
		if source == "" {
			continue
		}
		if err := install(source, filepath.Join(shared, name)); err != nil {
			return err
		}
	}
	if o.binary != "" {
		return nil
	}
	// An installed copy starts sooner than the linker's own, which the kernel caches in small pieces.
	built := filepath.Join(shared, "built")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", built,
		"github.com/deadbolt-sandbox/deadbolt/cmd/deadbolt")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	return install(built, filepath.Join(shared, "deadbolt"))
}

func install(source, target string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return os.WriteFile(target, content, 0o755)
}

func (o options) work(shared, own string) error {
	w, err := newWorld(o, shared, own)
	if err != nil {
		return err
	}
	w.describe()
	var errs []error
	for _, r := range o.rows {
		if err := w.measure(r); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r.name, err))
		}
	}
	return errors.Join(errs...)
}
