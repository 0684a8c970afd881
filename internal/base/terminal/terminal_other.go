//go:build !linux && !darwin

// Package terminal has no terminal to offer on systems that have no sandbox.
package terminal

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// ErrNobody means that there is no terminal.
var ErrNobody = errors.New("there is no terminal to ask on")

// Terminal is always nil here.
type Terminal struct{}

// Survivable returns w.
func Survivable(w io.Writer) io.Writer { return w }

// Follower has no command to follow here.
type Follower struct{}

func Open() *Terminal                        { return nil }
func (*Terminal) Close()                     {}
func (*Terminal) InForeground() bool         { return false }
func (*Terminal) Job([]*os.File) engine.Job  { return engine.JobDetached }
func (*Terminal) Catch(engine.Job) *Follower { return nil }
func (*Follower) Ready()                     {}
func (*Follower) Follow(engine.Process)      {}
func (*Follower) Close()                     {}

func (*Terminal) Ask(context.Context, engine.Process, string) (string, error) { return "", ErrNobody }

// PseudoTerminal is never wanted here.
type PseudoTerminal struct {
	Descriptors   []int
	Rows, Columns uint16
	Cooked        bool
}

// Bridge has no command to stand in for here.
type Bridge struct{ Wanted PseudoTerminal }

func NewBridge([]*os.File) (*Bridge, error)                 { return new(Bridge), nil }
func (*Bridge) Attach(*os.File)                             {}
func (*Bridge) Stopped()                                    {}
func (*Bridge) Follow(func(syscall.Signal) error)           {}
func (*Bridge) CanAsk() bool                                { return false }
func (*Bridge) Ask(context.Context, string) (string, error) { return "", ErrNobody }
func (*Bridge) Lines(w io.Writer) io.Writer                 { return w }
func (*Bridge) Close()                                      {}
