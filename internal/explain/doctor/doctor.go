// Package doctor finds out what this host supports, and tests each boundary of
// the sandbox on fixtures of its own.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"runtime"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Report is the result. Its JSON form is kept compatible.
type Report struct {
	Version int    `json:"version"`
	OK      bool   `json:"ok"`
	System  string `json:"system"`

	// Settings is the fault in the user's or the project's settings, if any. The
	// rest of the report is then about the defaults.
	Settings string `json:"settingsError,omitempty"`

	Engine  string   `json:"engine,omitempty"` // the one that a run would use
	Guard   bool     `json:"guard"`
	Weaker  []string `json:"weaker"`
	Problem *Problem `json:"problem,omitempty"` // why no engine would be used

	Engines []Engine `json:"engines"`
	Checks  []Check  `json:"checks"`
	Agents  []Agent  `json:"agents"` // left to the caller of Examine
}

// Agent is a coding agent on PATH.
type Agent struct {
	Name      string `json:"name"`
	Path      string `json:"path"`
	Version   string `json:"version,omitempty"`
	Supported bool   `json:"supported"`
	Detail    string `json:"detail"`
}

// Problem is why an engine does not work.
type Problem struct {
	Code  string `json:"code"`
	Cause string `json:"cause"`
	Fix   string `json:"fix,omitempty"`
}

// Engine is the outcome of launching one engine.
type Engine struct {
	Name    string   `json:"name"`
	Works   bool     `json:"works"`
	Problem *Problem `json:"problem,omitempty"`
}

// Check is the outcome of testing one boundary.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail,omitempty"`
}

// Result says how a check ended.
type Result string

// The results. A refusal proves nothing unless the same action works when it is
// allowed, so a check without that is skipped, not passed.
const (
	Pass Result = "pass"
	Fail Result = "fail"
	Skip Result = "skip"
)

// Examine makes the report. The user's settings only choose the engine.
func Examine(ctx context.Context, options sandbox.Options) (Report, error) {
	r := Report{Version: 1, System: system(), Weaker: []string{}, Checks: []Check{}}
	f, err := newFixture()
	if err != nil {
		return r, err
	}
	defer f.close()

	own, err := sandbox.Load(options)
	if err != nil {
		r.Settings = err.Error()
		f.choice.Name.Value = options.Flags.Engine
		if own, err = f.session(grant{}); err != nil {
			return r, err
		}
	}
	f.choice = own.Policy.Engine
	for _, name := range engineNames() {
		trial, chosen := *own, *own.Policy
		chosen.Engine.Name, trial.Policy = policy.Setting[string]{Value: name}, &chosen
		_, err := trial.Describe()
		r.Engines = append(r.Engines, Engine{name, err == nil, problemOf(err)})
	}
	info, err := own.Describe()
	if r.Problem = problemOf(err); err != nil {
		return r, nil
	}
	r.Engine, r.Guard, r.Weaker, r.OK = info.Name, info.Guard, append(r.Weaker, info.Weaker...), r.Settings == ""
	for _, b := range append(f.boundaries(), f.diskBoundaries(own)...) {
		check := f.test(ctx, b)
		r.Checks, r.OK = append(r.Checks, check), r.OK && check.Result != Fail
	}
	return r, nil
}

func engineNames() []string {
	if runtime.GOOS == "darwin" {
		return []string{"seatbelt"}
	}
	return []string{"namespaces", "bubblewrap", "landlock"}
}

func problemOf(err error) *Problem {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*engine.UnavailableError](err); ok {
		return &Problem{Code: cmp.Or(e.Code, "unsupported"), Cause: e.Cause, Fix: e.Fix}
	}
	return &Problem{Code: "error", Cause: err.Error()}
}
