//go:build linux || darwin

package review

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// version is the format of a Listing as JSON, and of the file lastFile.
const version = 1

const lastFile = "reviewed.json"

// lastReview says from when on blocked actions and changed files are news.
type lastReview struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
}

// Review is one look at a project's inbox.
type Review struct {
	// Held has the changes that were selected, as they are shown and installed.
	Held []*held.Proposal

	// Warnings names what could not be read. The rest can be reviewed all the same.
	Warnings []string

	session      *sandbox.Project
	store        *held.Store
	whole        bool // nothing was selected
	since, begun time.Time
}

// Open lists the held changes. If selected is not empty, the review is only of those
// that it names, by ID or by a path from dir.
func Open(s *sandbox.Project, dir string, selected []string) (*Review, error) {
	r := &Review{session: s, store: held.NewStore(s.Dirs, s.Judge(policy.Guarded()).Policy()), whole: len(selected) == 0, begun: time.Now()}
	var last lastReview
	r.warn(state.HeldFolder(s.Dirs).Read(lastFile, version, &last))
	all, err := r.store.List()
	r.warn(err)
	if r.since, r.Held = last.Time, all; r.whole {
		return r, nil
	}
	chosen := map[*held.Proposal]bool{}
	for _, name := range selected {
		// The last name may be a link, and is not followed.
		path := filepath.Clean(fspath.Absolute(name, dir, s.Dirs.Home))
		path = filepath.Join(fspath.Real(filepath.Dir(path)), filepath.Base(path))
		found := false
		for _, p := range all {
			if p.ID() == name || name != "" && policy.Within(p.Path, path) {
				chosen[p], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no held change has the ID or path %s; see deadbolt review --list", report.Quote(name))
		}
	}
	r.Held = slices.DeleteFunc(all, func(p *held.Proposal) bool { return !chosen[p] })
	return r, nil
}

func (r *Review) warn(err error) {
	if err != nil {
		r.Warnings = append(r.Warnings, strings.Split(err.Error(), "\n")...)
	}
}

// Digest changes if anything does that the held changes would install.
func (r *Review) Digest() string {
	h := sha256.New()
	for _, p := range r.Held {
		h.Write([]byte(p.Digest()))
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// Expect fails unless the digest is empty or the present one.
func (r *Review) Expect(digest string) error {
	if digest != "" && digest != r.Digest() {
		return errors.New("the held changes are no longer those that were shown, so nothing was done: review them again")
	}
	return nil
}

// Names lists each held change in a few words, with the files that come with it.
func (r *Review) Names() []string {
	var names []string
	for _, p := range r.Held {
		name := r.title(p)
		if p.Kind == held.KindSetting && len(p.NewValues) > 0 {
			name = strings.TrimSuffix(name, ")") + " to " + report.Quote(strings.Join(p.NewValues, ", ")) + ")"
		}
		for i, f := range p.Live {
			if i == 0 {
				name += " with"
			}
			name += " " + report.Quote(r.store.Name(f.Path))
		}
		if p.Stale {
			name += ", over a later change to it"
		}
		names = append(names, name)
	}
	return names
}

func (r *Review) title(p *held.Proposal) string {
	return report.Quote(r.store.Name(p.Path)) + " (" + report.Escape(p.Action()) + ")"
}

func (r *Review) accept(p *held.Proposal) error {
	if err := r.store.Accept(p); err != nil {
		return fmt.Errorf("cannot accept %s: %w", r.title(p), err)
	}
	e := state.Entry{Event: state.EventApproved, Kind: report.KindWrite, Target: p.Path, Rule: p.Action() + ", accepted in review"}
	r.warn(state.NewLog(r.session.Dirs).Add(e))
	return nil
}

func (r *Review) drop(p *held.Proposal) error {
	if err := r.store.Drop(p); err != nil {
		return fmt.Errorf("cannot drop %s: %w", r.title(p), err)
	}
	return nil
}

// reload reads the settings again, which an accepted change may have altered.
func (r *Review) reload() error {
	s, err := sandbox.Load(r.session.Options())
	if err != nil {
		return errors.Join(errors.New("the settings are faulty now, and no command runs until they are mended"), err)
	}
	r.session = s
	return nil
}

// markRead keeps what has been shown from being news the next time.
func (r *Review) markRead() error {
	folder := state.HeldFolder(r.session.Dirs)
	unlock, err := folder.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	return folder.Write(lastFile, lastReview{Version: version, Time: r.begun.UTC()})
}
