package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	// maxLogSize bounds the log and the one older file kept beside it.
	maxLogSize = 1 << 20
	// maxDenials bounds one run's denials, so that a flood cannot push out
	// what earlier runs recorded.
	maxDenials = 200
)

// Event is what a log entry records.
type Event string

// The events.
const (
	EventDenied   Event = "denied"
	EventApproved Event = "approved" // for one run or command
	EventGranted  Event = "granted"  // and remembered
	EventRevoked  Event = "revoked"
	EventTrusted  Event = "trusted"
)

// Entry is one line of the log.
type Entry struct {
	Version int         `json:"version"`
	Time    time.Time   `json:"time"`
	Event   Event       `json:"event"`
	Kind    report.Kind `json:"kind,omitempty"`
	Target  string      `json:"target"`
	Rule    string      `json:"rule,omitempty"`
	Source  string      `json:"source,omitempty"`
	Fix     string      `json:"fix,omitempty"`

	// These are missing from the lines that earlier releases wrote.
	Cause  report.Cause  `json:"cause,omitempty"`
	Remedy report.Remedy `json:"remedy,omitzero"` // Fix as data; left out if it held a secret
}

// Log appends to a project's log on behalf of one run. It is safe for
// concurrent use, and touches no file until there is something to record.
type Log struct {
	dirs project.Dirs

	mu     sync.Mutex
	denied map[report.Key]bool
}

// NewLog returns a writer for the project's log.
func NewLog(s project.Dirs) *Log { return &Log{dirs: s, denied: map[report.Key]bool{}} }

// LogFile returns the path of the project's log.
func LogFile(s project.Dirs) string { return filepath.Join(dir(s), "log.jsonl") }

// Denied records a denial, unless this run has recorded it already.
func (l *Log) Denied(d report.Denial) error {
	e := Entry{Event: EventDenied, Kind: d.Kind, Target: d.Target, Rule: d.Rule, Source: d.Source, Fix: d.Remedy.String(), Cause: d.Cause, Remedy: d.Remedy}
	l.mu.Lock()
	skip := l.denied[d.Key()] || len(l.denied) > maxDenials
	if !skip {
		l.denied[d.Key()] = true
		if len(l.denied) > maxDenials {
			e = Entry{Event: EventDenied, Target: "further actions", Rule: "too many denials in one run to log"}
		}
	}
	l.mu.Unlock()
	if skip {
		return nil
	}
	return l.Add(e)
}

// Approved records the user's yes to a question.
func (l *Log) Approved(kind report.Kind, target string, always bool) error {
	if always {
		return l.Add(Entry{Event: EventGranted, Kind: kind, Target: target})
	}
	return l.Add(Entry{Event: EventApproved, Kind: kind, Target: target})
}

// Add records entries at the present time, without their secrets.
func (l *Log) Add(entries ...Entry) error {
	unlock, err := lock(dir(l.dirs), "log.lock")
	if err != nil {
		return err
	}
	defer unlock()
	for _, e := range entries {
		e = redact(e, l.dirs.Env)
		e.Version, e.Time = version, time.Now().UTC().Truncate(time.Millisecond)
		line, err := json.Marshal(e)
		if err == nil {
			err = appendLine(LogFile(l.dirs), append(line, '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func appendLine(file string, line []byte) error {
	size, err := mend(file)
	if err == nil && size > 0 && size+int64(len(line)) > maxLogSize {
		err = os.Rename(file, file+".1")
	}
	if err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(line)
	return errors.Join(err, f.Close())
}

// mend makes the log end with a whole line, and returns its size. A full disk can
// cut a write short, and so can SIGKILL, between two pages.
func mend(file string) (size int64, err error) {
	f, err := os.OpenFile(file, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer f.Close()
	if size, err = f.Seek(0, io.SeekEnd); err != nil || size == 0 {
		return 0, err
	}
	last := make([]byte, 1)
	if _, err := f.ReadAt(last, size-1); err != nil || last[0] == '\n' {
		return size, err
	}
	data, err := io.ReadAll(io.NewSectionReader(f, 0, size))
	if err != nil {
		return 0, err
	}
	whole := int64(bytes.LastIndexByte(data, '\n') + 1)
	if unfinished(data[whole:]) {
		return whole, f.Truncate(whole)
	}
	_, err = f.WriteString("\n")
	return size + 1, err
}

func unfinished(line []byte) bool { return !bytes.HasSuffix(line, []byte("\n")) && !json.Valid(line) }

// ReadLog returns the project's entries, oldest first, and the number of lines
// that are damaged or in a newer format.
func ReadLog(s project.Dirs) (entries []Entry, skipped int, err error) {
	for _, file := range []string{LogFile(s) + ".1", LogFile(s)} {
		data, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, 0, explain(err)
		}
		for line := range bytes.Lines(data) {
			if unfinished(line) {
				continue // it is being written, or its run was killed
			}
			var e Entry
			if json.Unmarshal(line, &e) != nil || e.Version != version {
				skipped++
				continue
			}
			entries = append(entries, e)
		}
	}
	return entries, skipped, nil
}
