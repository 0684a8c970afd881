//go:build linux || darwin

package review

import (
	"errors"
	"fmt"
	"io"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Mode says who decides about the held changes.
type Mode uint8

// The modes. Only Ask gives grants or trust.
const (
	List Mode = iota // nobody
	Ask
	AcceptAll
	DropAll
)

// Walk is how to go through the inbox.
type Walk struct {
	Mode  Mode
	Out   io.Writer
	Color bool

	// Ask returns the user's answer in lower case.
	Ask func(question string) (string, error)

	// Grant does what `deadbolt allow` would.
	Grant func(report.Remedy) error
}

var errQuit = errors.New("the user has had enough")

type walker struct {
	*Review
	Walk
	shown  bool
	failed error // the walk goes on after these
}

// Walk shows each item, and acts on it as w says.
func (r *Review) Walk(how Walk) error {
	w := &walker{Review: r, Walk: how}
	err := w.held()
	if err == nil && r.whole && w.Mode != DropAll {
		err = w.rest()
	}
	if errors.Is(err, errQuit) {
		err = nil
	}
	if err == nil && !w.shown {
		w.print("nothing waits for review in " + report.Escape(r.session.Dirs.Project) + "\n")
	}
	return errors.Join(w.failed, err)
}

// print ends the walk if it fails, by way of decide: nothing is accepted unseen.
func (w *walker) print(text string) bool {
	_, err := io.WriteString(w.Out, text)
	w.shown, w.failed = true, errors.Join(w.failed, err)
	return err == nil
}

func (w *walker) section(text string) bool {
	if w.shown {
		text = "\n" + text
	}
	return w.print(text)
}

func (w *walker) ask(question string) (string, error) {
	answer, err := w.Ask(question + ", q = quit: ")
	if err == nil && (answer == "q" || answer == "quit") {
		err = errQuit
	}
	return answer, err
}

func isYes(answer string) bool { return answer == "y" || answer == "yes" }

func (w *walker) held() error {
	if len(w.Held) == 0 {
		return nil
	}
	defer func() { w.warn(w.store.Sync()) }()
	for _, p := range w.Held {
		if w.Mode != DropAll && !w.section(w.text(p, w.Color)) {
			return errQuit
		}
		mode, err := w.decide(p)
		if err != nil {
			return err
		}
		w.failed = errors.Join(w.failed, w.carryOut(mode, p))
	}
	if w.Mode == List {
		w.section("to accept or drop them: deadbolt review on a terminal, or deadbolt review --yes|--drop [ID|PATH...]\n")
	}
	return nil
}

func (w *walker) decide(p *held.Proposal) (Mode, error) {
	if w.Mode == AcceptAll && p.Stale && w.whole {
		w.failed = errors.Join(w.failed, fmt.Errorf("%s was left, since it would undo a later change; to accept it: deadbolt review --yes %s", w.title(p), p.ID()))
		return List, nil
	}
	if w.Mode != Ask {
		return w.Mode, nil
	}
	answer, err := w.ask(w.title(p) + ": y = accept, d = drop, Enter = later")
	switch {
	case err != nil:
	case isYes(answer):
		return AcceptAll, nil
	case answer == "d" || answer == "drop":
		return DropAll, nil
	}
	return List, err
}

func (w *walker) carryOut(mode Mode, p *held.Proposal) (err error) {
	switch mode {
	case AcceptAll:
		if err = w.accept(p); err == nil {
			w.print("accepted " + w.title(p) + "\n")
		}
	case DropAll:
		if err = w.drop(p); err != nil {
			break
		}
		if w.print("dropped " + w.title(p) + "\n"); p.Staged != "" || p.Untracked {
			w.print("  git has the change, so it now shows the file that you kept as your own edit\n")
		}
	default:
	}
	return err
}

// rest comes after the held changes, since one of those may ask for trust.
func (w *walker) rest() error {
	if len(w.Held) > 0 && w.Mode != List {
		if err := w.reload(); err != nil {
			return err
		}
	}
	if err := w.trust(); err != nil {
		return err
	}
	if err := w.grants(); err != nil {
		return err
	}
	if files := w.runLater(); len(files) > 0 {
		w.section("Commands have changed files that you may run outside the sandbox. They block nothing:\n")
		for _, f := range files {
			w.print(indented([]string{fmt.Sprintf("%s: %s (deadbolt diff --since %d -- %s)", w.store.Name(f.Path), f.Why, f.Since, report.Quote(w.store.Name(f.Path)))}))
		}
	}
	if w.Mode == List || !w.shown {
		return nil
	}
	return w.markRead()
}

func (w *walker) trust() error {
	loaded := w.session.Settings
	if len(loaded.Untrusted()) == 0 {
		return nil
	}
	if !w.section("This project's settings ask for:\n" + settings.List(loaded.Untrusted())) {
		return errQuit
	}
	if w.Mode != Ask {
		w.print("  to trust them: deadbolt trust\n")
		return nil
	}
	answer, err := w.ask("Trust them? y = yes, Enter = later")
	if err != nil || !isYes(answer) {
		return err
	}
	if err := loaded.Trust(); err != nil {
		return err
	}
	w.print("trusted\n")
	return w.reload()
}

func (w *walker) grants() error {
	for _, g := range w.blocked() {
		if !w.section(g.text()) {
			return errQuit
		}
		if w.Mode != Ask {
			continue
		}
		answer, err := w.ask("y = allow, Enter = no")
		if err != nil {
			return err
		}
		if isYes(answer) {
			w.failed = errors.Join(w.failed, w.Grant(g.Remedy))
		}
	}
	return nil
}
