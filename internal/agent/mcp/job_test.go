package mcp

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// parkedJob returns a job whose question is with the client, and its ticket.
func parkedJob(t *testing.T, room *waitingRoom, answer *string) (*job, string) {
	j := &job{input: input{Command: "true"}, canAsk: true, questions: make(chan *question)}
	j.ctx, j.cancel = context.WithCancelCause(t.Context())
	j.clock = startClock(time.Second, func() { j.cancel(errTimedOut) })
	go func() { *answer = j.ask(j.ctx, "Run it?", answerNo, answerYes) }()
	return j, room.park(j, <-j.questions)
}

func TestDroppedQuestionExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var room waitingRoom
		droppedAnswer, keptAnswer := "none yet", "none yet"
		dropped, late := parkedJob(t, &room, &droppedAnswer)
		kept, timely := parkedJob(t, &room, &keptAnswer)

		time.Sleep(patience - time.Second)
		if _, ok := room.claim(timely, kept.input); !ok || dropped.ctx.Err() != nil {
			t.Fatal("a question expired early")
		}
		time.Sleep(patience)
		synctest.Wait()
		if cause := context.Cause(dropped.ctx); !errors.Is(cause, errUnanswered) || droppedAnswer != "" {
			t.Errorf("the dropped job: cause %v, answer %q", cause, droppedAnswer)
		}
		if _, ok := room.claim(late, dropped.input); ok || len(room.waiting) > 0 {
			t.Error("the ticket outlived its question")
		}
		if kept.ctx.Err() != nil {
			t.Error("a claimed question expired")
		}
	})
}
