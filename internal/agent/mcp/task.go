package mcp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

const outputDescription = `Return what a background command has written since the last call, what the sandbox has blocked, and whether it has ended. ` +
	`It can first wait for output, or stop the command with all that it started.`

type outputInput struct {
	ID   int   `json:"id" jsonschema:"As the shell tool returned it."`
	Wait int64 `json:"wait,omitempty" jsonschema:"Milliseconds to wait if there is nothing new; at most 3600000."`
	Stop bool  `json:"stop,omitempty" jsonschema:"End the command: SIGTERM, and SIGKILL after three seconds."`
}

// task collects a command's result, which can be taken while it runs.
type task struct {
	id              int // zero unless it is in the background
	job             *job
	output, notices clip
	news            chan struct{} // has a value if something has come since the last take
	ended           chan struct{}

	mu        sync.Mutex
	run       *approve.Run
	sandboxed bool
	result    result
}

func newTask(j *job) *task {
	return &task{job: j, news: make(chan struct{}, 1), ended: make(chan struct{})}
}

func (t *task) start(run *approve.Run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.run, t.sandboxed = run, run.Plan.Sandboxed
}

func (t *task) announce() {
	select {
	case t.news <- struct{}{}:
	default:
	}
}

func (t *task) Write(p []byte) (int, error) {
	defer t.announce()
	return t.output.Write(p)
}

func (t *task) deny(d report.Denial) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.add(d)
}

func (t *task) end(exit engine.Exit, err error, timedOut bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer close(t.ended)
	t.result.ExitCode, t.result.TimedOut = exit.Code, timedOut
	if exit.Signal != 0 {
		t.result.ExitCode = 128 + int(exit.Signal)
	}
	if err != nil {
		t.result.ExitCode = posix.StatusFailed
		fmt.Fprintln(&t.notices, "deadbolt:", err)
	}
}

func (t *task) hasEnded() bool {
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}

// take returns what has come since the last call.
func (t *task) take() *result {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.news:
	default:
	}
	r := t.result
	r.ID, r.Running, r.Sandboxed = t.id, !t.hasEnded(), t.sandboxed
	r.Denials, t.result.Denials = append([]denial{}, r.Denials...), nil
	r.Output, r.OmittedBytes = t.output.take()
	r.Notices, _ = t.notices.take()
	return &r
}

func (t *task) stop() {
	const toShutDown = 3 * time.Second
	t.mu.Lock()
	if t.run != nil {
		_ = t.run.Signal(syscall.SIGTERM) // fails only if it has ended
	}
	t.mu.Unlock()
	select {
	case <-t.ended:
	case <-time.After(toShutDown):
		t.job.cancel(context.Canceled)
		<-t.ended
	}
}

// tasks holds the background commands.
type tasks struct {
	mu     sync.Mutex
	lastID int
	byID   map[int]*task
}

const mostTasks = 64

// add forgets the oldest command that has ended, if it has to make room.
func (ts *tasks) add(t *task) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byID == nil {
		ts.byID = map[int]*task{}
	}
	if len(ts.byID) == mostTasks {
		ids := slices.Sorted(maps.Keys(ts.byID))
		i := slices.IndexFunc(ids, func(id int) bool { return ts.byID[id].hasEnded() })
		if i < 0 {
			return fmt.Errorf("%d commands are running in the background, which is the limit; stop one with shell_output", mostTasks)
		}
		delete(ts.byID, ids[i])
	}
	ts.lastID++
	t.id, ts.byID[ts.lastID] = ts.lastID, t
	return nil
}

func (ts *tasks) remove(t *task) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byID, t.id)
}

func (ts *tasks) find(id int) (*task, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byID[id]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("no background command has the id %d; these do: %v", id, slices.Sorted(maps.Keys(ts.byID)))
}

// output is the tool shell_output.
func (s *server) output(ctx context.Context, _ *sdk.CallToolRequest, in outputInput) (*sdk.CallToolResult, *result, error) {
	t, err := s.tasks.find(in.ID)
	switch {
	case err != nil:
		return nil, nil, err
	case in.Wait < 0 || in.Wait > maxTimeout.Milliseconds():
		return nil, nil, fmt.Errorf("wait is in milliseconds, up to %d", maxTimeout.Milliseconds())
	case in.Stop:
		t.stop()
	}
	select {
	case <-t.news:
	case <-t.ended:
	case <-time.After(time.Duration(in.Wait) * time.Millisecond):
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	r := t.take()
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Directory = s.dir
	return r.reply()
}
