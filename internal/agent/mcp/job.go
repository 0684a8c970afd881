package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxQuestions keeps a call below the ten rounds after which the SDKs give
	// up, and a command from burying the user in prompts.
	maxQuestions = 8

	// patience is how long a question may stay open. From protocol 2026-07-28
	// a client that gives up between two rounds does not say so.
	patience = 5 * time.Minute
)

// The answers that a form offers.
const (
	answerNo     = "no"
	answerYes    = "yes"
	answerAlways = "always"
)

var (
	errTimedOut   = errors.New("timed out")
	errUnanswered = errors.New("the question was not answered")
)

// job is one command. It outlives a request when it has a question: the
// request returns the question, and the client repeats it with the answer.
type job struct {
	input     input
	canAsk    bool
	ctx       context.Context
	cancel    context.CancelCauseFunc
	clock     *clock
	questions chan *question
	detached  chan *result // gets the reply for a command that has started in the background
	done      chan struct{}

	// Set before done is closed.
	result *result
	err    error

	turn  sync.Mutex // one question at a time
	asked int
}

type question struct {
	message string
	choices []string
	answer  chan string
}

// ask returns one of the choices. It returns "" if nobody could be asked.
func (j *job) ask(ctx context.Context, message string, choices ...string) string {
	j.turn.Lock()
	defer j.turn.Unlock()
	if !j.canAsk || j.asked == maxQuestions {
		return ""
	}
	j.asked++
	defer j.clock.pause()()
	q := &question{message, choices, make(chan string, 1)}
	select {
	case j.questions <- q:
	case <-ctx.Done():
		return ""
	}
	select {
	case answer := <-q.answer:
		return answer
	case <-ctx.Done():
		return ""
	}
}

// form needs an explicit choice, so that a client which accepts empty forms
// on its own approves nothing.
func (q *question) form() *sdk.ElicitParams {
	answer := &jsonschema.Schema{Type: "string", Title: "Allow it?"}
	for _, choice := range q.choices {
		answer.Enum = append(answer.Enum, choice)
	}
	return &sdk.ElicitParams{Mode: "form", Message: q.message, RequestedSchema: &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{"answer": answer}, Required: []string{"answer"},
	}}
}

func (q *question) settle(response sdk.InputResponse) {
	answer := answerNo
	if r, ok := response.(*sdk.ElicitResult); ok && r != nil && r.Action == "accept" {
		if choice, _ := r.Content["answer"].(string); slices.Contains(q.choices, choice) {
			answer = choice
		}
	}
	q.answer <- answer
}

// waitingRoom holds the jobs whose question is with the client.
type waitingRoom struct {
	mu      sync.Mutex
	waiting map[string]waiter
}

type waiter struct {
	job      *job
	question *question
	expiry   *time.Timer
}

// park returns the ticket with which the client comes back.
func (r *waitingRoom) park(j *job, q *question) string {
	ticket := rand.Text()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = map[string]waiter{}
	}
	r.waiting[ticket] = waiter{j, q, time.AfterFunc(patience, func() {
		if _, ok := r.claim(ticket, j.input); ok {
			j.cancel(errUnanswered)
		}
	})}
	return ticket
}

// claim honours a ticket once, and only for the call that it was issued for.
func (r *waitingRoom) claim(ticket string, in input) (waiter, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w, ok := r.waiting[ticket]
	if !ok || w.job.input != in {
		return waiter{}, false
	}
	w.expiry.Stop()
	delete(r.waiting, ticket)
	return w, true
}

// clock is a timeout that does not count the time that the user takes.
type clock struct {
	timer    *time.Timer
	deadline time.Time
}

func startClock(limit time.Duration, expire func()) *clock {
	return &clock{time.AfterFunc(limit, expire), time.Now().Add(limit)}
}

// pause must not be called again before resume.
func (c *clock) pause() (resume func()) {
	if !c.timer.Stop() {
		return func() {}
	}
	left := time.Until(c.deadline)
	return func() {
		c.deadline = time.Now().Add(left)
		c.timer.Reset(left)
	}
}
