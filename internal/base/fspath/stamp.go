package fspath

import (
	"errors"
	"io/fs"
	"strings"
	"time"
)

// Most of what a trace holds is names that do not exist, and the content of a few
// files. The kernel sets a file's change time when its content or entries change, and
// nobody can set that back. So one look at a folder stands for all the names that it lacks.

// coarsestTick is how long a change time may stay the same although the file changes.
var coarsestTick = 2 * time.Second

// check is the looks that give the same for as long as one path keeps its stamp.
type check struct {
	witness string // empty if there is none
	stamp   stamp  // zero unless it was taken before the looks last held, and can be relied on
	looks   []repeat
}

// holds reports whether the looks still give what they gave.
func (c *check) holds() bool {
	var now stamp
	start := time.Now()
	if c.witness != "" {
		if now = stampOf(c.witness); now == c.stamp && now != (stamp{}) {
			return true
		}
	}
	for _, r := range c.looks {
		if r.ask(r.path) != r.given {
			return false
		}
	}
	settled := now.changed < start.Add(-coarsestTick).UnixNano()
	if c.stamp = (stamp{}); now != c.stamp && settled && keepsChangeTimes(c.witness) {
		c.stamp = now
	}
	return true
}

// group sorts looks by their witnesses.
func group(looks []repeat) (checks []*check) {
	byWitness, missing := map[string]*check{}, map[string]bool{}
	for _, r := range looks {
		var witness string
		if dir, name := firstMissing(r); name != "" {
			if missing[name] {
				continue
			}
			missing[name], witness, r = true, dir, repeat{ask: lstat, path: name, given: r.given}
		} else if r.given.err == nil {
			witness = r.witness
		}
		if byWitness[witness] == nil {
			byWitness[witness] = &check{witness: witness}
			checks = append(checks, byWitness[witness])
		}
		byWitness[witness].looks = append(byWitness[witness].looks, r)
	}
	return checks
}

// firstMissing returns the shortest part of the path that does not exist, and its
// folder, if that is why the look failed. A link that leads nowhere does exist.
func firstMissing(r repeat) (dir, name string) {
	if !errors.Is(r.given.err, fs.ErrNotExist) || !strings.HasPrefix(r.path, "/") || strings.HasSuffix(r.path, "/") {
		return "", ""
	}
	for dir = r.path; lstat(dir) == r.given; dir = dir[:max(1, strings.LastIndexByte(dir, '/'))] {
		name = dir
	}
	return dir, name
}
