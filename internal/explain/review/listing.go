//go:build linux || darwin

package review

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/unified"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxBinary is the size up to which content with NUL bytes is shown like any text. A
// shell runs a script that has some.
const maxBinary = 64 << 10

// Listing is the whole inbox.
type Listing struct {
	Version  int        `json:"version"`
	Project  string     `json:"project"`
	Digest   string     `json:"digest"` // of Held, for --expect
	Held     []Change   `json:"held"`
	Trust    []Request  `json:"trust"`
	Blocked  []Grant    `json:"blocked"`
	RunLater []RunLater `json:"runLater"`
}

// Change is a held change.
type Change struct {
	ID       string    `json:"id"`
	Path     string    `json:"path"`
	Kind     held.Kind `json:"kind"`
	Key      string    `json:"key,omitempty"`
	Why      string    `json:"why"`
	Command  string    `json:"command"`
	Number   int       `json:"number,omitempty"` // the command's in the history
	Time     time.Time `json:"time"`
	Diff     string    `json:"diff"` // with control characters escaped
	Warnings []string  `json:"warnings,omitempty"`
	Problem  string    `json:"problem,omitempty"` // why it cannot be accepted
}

// Request is a grant in the project's settings that waits for trust.
type Request struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// Listing changes nothing.
func (r *Review) Listing() Listing {
	l := Listing{
		Version: version, Project: r.session.Dirs.Project, Digest: r.Digest(),
		Held: []Change{}, Trust: []Request{}, Blocked: []Grant{}, RunLater: []RunLater{},
	}
	for _, p := range r.Held {
		l.Held = append(l.Held, r.describe(p, false))
	}
	if !r.whole {
		return l
	}
	for _, rule := range r.session.Settings.Untrusted() {
		l.Trust = append(l.Trust, Request{Key: rule.Source.Key, Value: rule.Value, Source: rule.Source.String()})
	}
	l.Blocked, l.RunLater = append(l.Blocked, r.blocked()...), append(l.RunLater, r.runLater()...)
	return l
}

func (r *Review) describe(p *held.Proposal, color bool) Change {
	c := Change{
		ID: p.ID(), Path: p.Path, Kind: p.Kind, Key: p.Key, Why: whyItMatters(p),
		Command: p.Command, Number: p.Number, Time: p.Time,
	}
	if p.Problem != nil {
		c.Problem = p.Problem.Error()
		return c
	}
	if warning := p.Warning(); warning != "" {
		c.Warnings = append(c.Warnings, warning)
	}
	if p.Stale {
		c.Warnings = append(c.Warnings, "the file has changed since the command wrote this, and accepting takes that change back")
	}
	var diff strings.Builder
	if p.Kind == held.KindSetting {
		for _, value := range p.OldValues {
			diff.WriteString(report.Escape("-"+p.Key+" = "+value) + "\n")
		}
		for _, value := range p.NewValues {
			diff.WriteString(report.Escape("+"+p.Key+" = "+value) + "\n")
		}
	} else {
		r.writeDiff(&diff, p.Path, p.Before, p.After, color)
	}
	if len(p.Live) > 0 {
		diff.WriteString("# With it the host will obey these files, which commands could write:\n")
	}
	for _, f := range p.Live {
		r.writeDiff(&diff, f.Path, nil, f.File, color)
	}
	c.Diff = diff.String()
	return c
}

func (r *Review) writeDiff(out *strings.Builder, path string, before, after *held.File, color bool) {
	side := func(f *held.File) *unified.File {
		if f == nil {
			return nil
		}
		data := f.Data
		if len(data) > maxBinary && bytes.IndexByte(data, 0) >= 0 {
			data = fmt.Appendf(nil, "[not shown: %d bytes of binary content, SHA-256 %x]\n", len(data), sha256.Sum256(data))
		}
		return &unified.File{Path: strings.TrimPrefix(r.store.Name(path), "/"), Mode: f.Mode, Data: data}
	}
	_ = unified.Write(out, side(before), side(after), unified.Style{Terminal: true, Text: true, Color: color}) // a builder takes all
}

// reasons says what the host does with each sort of protected name, by a word in its description.
var reasons = [...]struct{ word, why string }{
	{"hook", "git runs it outside the sandbox"},
	{"git config", "it can make git run a program outside the sandbox"},
	{"editor", "an editor that opens the folder can run what it names"},
	{"settings", "it says what the sandbox allows and denies"},
	{"agent", "an agent takes permissions, hooks and servers from it, which run outside the sandbox"},
	{"Copilot", "an agent takes permissions, hooks and servers from it, which run outside the sandbox"},
	{"direnv", "direnv runs it in your shell"},
	{"start", "it runs in your own shell or session"},
}

func whyItMatters(p *held.Proposal) string {
	for _, reason := range reasons {
		if strings.Contains(p.What, reason.word) {
			return p.What + ": " + reason.why
		}
	}
	return p.What + ": programs outside the sandbox obey it"
}

// text renders a held change. What deadbolt has to add comes after the diff, where a
// long one cannot push it off the screen.
func (r *Review) text(p *held.Proposal, color bool) string {
	c := r.describe(p, color)
	command := "command"
	if c.Number > 0 {
		command = fmt.Sprint("command ", c.Number)
	}
	lines := []string{"why:  " + c.Why, "from: " + command + " at " + c.Time.Local().Format(time.DateTime) + ": " + report.Shorten(c.Command)}
	text := "held " + c.ID + ": " + r.title(p) + "\n" + indented(lines) + c.Diff
	lines = nil
	for _, warning := range c.Warnings {
		lines = append(lines, "note: "+warning)
	}
	if c.Problem != "" {
		lines = append(lines, "it cannot be accepted: "+c.Problem)
	}
	return text + indented(lines)
}

func indented(lines []string) (text string) {
	for _, line := range lines {
		text += "  " + report.Escape(line) + "\n"
	}
	return text
}
