//go:build linux || darwin

package session

import (
	"errors"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// toOwner follows a greeting to join: first Exec, then any of the others.
type toOwner struct {
	Exec   *request
	Signal syscall.Signal
	Answer *answer
}

// request is a sandbox.Command, with the options under which it is to run.
type request struct {
	Options     sandbox.Options
	Args        []string
	Dir         string
	Env         *[]string // nil stands for Options.Env
	Descriptors []int
	Text, Agent string
	Trace       bool
	Attributes  posix.Attributes
	Terminal    *engine.Terminal

	// Which callbacks the caller has.
	Asks, TakesDenials, TakesText bool
}

type answer struct {
	Question uint64
	Answer   sandbox.Answer
}

// toCaller has one field set. Started or Failed ends the start, and after Started,
// Exit comes last.
type toCaller struct {
	Started   bool
	Failed    *failure
	Terminal  bool // its master comes with the message
	Stopped   bool
	Denial    *report.Denial
	Text      string
	Question  *question
	Withdrawn uint64 // a question
	Exit      *exit
}

type question struct {
	ID uint64
	sandbox.Question
}

type exit struct {
	engine.Exit
	Failed *failure
}

// failure is an error whose type decides the caller's status.
type failure struct {
	Message     string
	Unavailable *engine.UnavailableError
	Exec        *engine.ExecError
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Message: err.Error()}
	f.Unavailable, _ = errors.AsType[*engine.UnavailableError](err)
	f.Exec, _ = errors.AsType[*engine.ExecError](err)
	return f
}

func (f *failure) err() error {
	switch {
	case f == nil:
		return nil
	case f.Unavailable != nil:
		return f.Unavailable
	case f.Exec != nil:
		return f.Exec
	}
	return errors.New(f.Message)
}
