//go:build darwin || linux

package macos

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// A slow log must not hold up the command: it explains, and enforces nothing.
const (
	logStartLimit = 2 * time.Second
	logDrainLimit = time.Second
)

// endSuffix follows the tag on the denial that drain provokes.
const endSuffix = ".end"

// logStream reads one run's denials from the system log, the only place where
// Seatbelt reports them.
type logStream struct {
	sys system
	tag string

	ready   chan struct{} // the stream has begun
	drained chan struct{} // it has delivered drain's own denial
	ended   chan struct{} // it has ended, and why is set
	why     string

	draining sync.Mutex
}

func (sys system) startLog(group int, tag string, report func(violation)) *logStream {
	l := &logStream{sys: sys, tag: tag, ready: make(chan struct{}, 1), drained: make(chan struct{}, 1), ended: make(chan struct{})}
	cmd := exec.Command(sys.log, "stream", "--style", "ndjson", "--predicate", `processID == 0 AND eventMessage CONTAINS "`+tag+`"`)
	cmd.Dir, cmd.Env = "/", []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	output, sink, err := os.Pipe()
	if err == nil {
		cmd.Stdout, cmd.Stderr = sink, sink
		err = cmd.Start()
		sink.Close()
	}
	if err != nil {
		output.Close()
		l.why = err.Error()
		close(l.ended)
		return l
	}
	go func() {
		defer close(l.ended)
		defer output.Close()
		l.why = l.read(output, report)
		_ = cmd.Wait() // what it printed says more
	}()
	return l
}

// read returns the last line that was no event, which says why the stream ended.
func (l *logStream) read(output io.Reader, report func(violation)) string {
	why := "the system log ended"
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		var event struct {
			EventMessage string
			ProcessID    *int
		}
		switch {
		case strings.HasPrefix(line, "Filtering the log data"):
			poke(l.ready)
		case json.Unmarshal([]byte(line), &event) != nil:
			if text := strings.TrimSpace(line); text != "" {
				why = text
			}
		case event.ProcessID == nil || *event.ProcessID != 0:
			// Any process may write to the log, but only the kernel has number 0.
		case strings.HasSuffix(event.EventMessage, l.tag+endSuffix):
			poke(l.drained)
		default:
			if v, ok := parseViolation(event.EventMessage, l.tag); ok {
				report(v)
			}
		}
		if err != nil {
			return why
		}
	}
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *logStream) awaitReady() {
	select {
	case <-l.ready:
	case <-l.ended:
	case <-time.After(logStartLimit):
	}
}

// finish is called when a command has ended.
func (l *logStream) finish(exit engine.Exit, notice func(string)) {
	if why := l.drain(); why != "" && (exit.Code != 0 || exit.Signal != 0) {
		notice("denials of files cannot be shown: " + why)
	}
}

// drain waits for the denials that are still on their way, by causing one more
// and waiting for that. It returns why the log cannot be read, if so.
func (l *logStream) drain() string {
	ctx, cancel := context.WithTimeout(context.Background(), logDrainLimit)
	defer cancel()
	l.draining.Lock()
	defer l.draining.Unlock()
	select {
	case <-l.ended:
		return l.why
	case <-l.drained: // an earlier one that came too late
	default:
	}
	last := exec.CommandContext(ctx, l.sys.sandboxExec, "-p",
		`(version 1)(allow default)(deny file-read-data (literal "/private/etc/hosts") (with message "`+l.tag+endSuffix+`"))`,
		"/bin/cat", "/private/etc/hosts")
	last.Dir, last.Env = "/", []string{}
	_ = last.Run() // it is meant to fail
	select {
	case <-l.drained:
	case <-l.ended:
		return l.why
	case <-ctx.Done():
	}
	return ""
}

// wait returns once the stream, which has been killed, reports no more.
func (l *logStream) wait() { <-l.ended }
