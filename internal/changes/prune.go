//go:build linux || darwin

package changes

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

const (
	pruneEvery = 64 // commands, at least
	day        = 24 * time.Hour
	largeFile  = 1 << 20
	maxIdle    = 2000 // entries of commands that changed nothing
)

// thinning says which content has been dropped from a pack to make room.
type thinning uint8

const (
	dropGenerated thinning = 1 + iota
	dropLarge
)

func (s *Store) pruningDue(l *ledger, number int, written int64) bool {
	halfFull := l.Used > s.policy.Undo.MaxSize()/2
	crowded := halfFull && written > largeFile
	routine := number%pruneEvery == 1 && (halfFull || number >= l.NextPrune)
	due := crowded || routine || time.Since(time.Unix(l.Pruned, 0)) > day
	if due {
		l.Pruned = time.Now().Unix()
	}
	return due
}

// prune keeps half of the history free, as far as it can without losing recent work.
// An entry goes only for its age. Size costs old entries the content of dependency
// and build folders; and large files too, if those of a day or older fill it alone.
// So whatever a command writes, it pushes out nothing that cannot be made again.
func (s *Store) prune() {
	held, err := lock(filepath.Join(s.dir, "prune.lock"), os.O_CREATE, lease.TrySole)
	if err != nil {
		return
	}
	defer unlock(held)
	sizes, used := s.measure()
	list, _ := numbers(s.dir) // the next time, then
	var kept []*entry
	var idle int
	var old int64
	for _, number := range slices.Backward(list) {
		info, err := os.Stat(s.file(number, entrySuffix))
		if err != nil {
			continue
		}
		e := &entry{End: info.ModTime()}
		if sizes[number] <= entryCost {
			idle++
		} else if read, err := s.read(number); err == nil {
			e = read
		}
		switch age := time.Since(e.End); {
		case age > s.policy.Undo.MaxAge(), sizes[number] <= entryCost && idle > min(maxIdle, int(s.policy.Undo.MaxSize()/8/entryCost)):
			s.drop(number)
			used -= sizes[number]
		case e.Number != 0:
			if kept = append(kept, e); age > day {
				old += sizes[number]
			}
		}
	}
	target := s.policy.Undo.MaxSize() / 2
	for _, e := range slices.Backward(kept[min(1, len(kept)):]) {
		isOld, freed := time.Since(e.End) > day, int64(0)
		if isOld && old > target {
			freed = s.thin(e, dropLarge)
		} else if used > target {
			freed = s.thin(e, dropGenerated)
		}
		if used -= freed; isOld {
			old -= freed
		}
	}
	_ = s.withLedger(func(l *ledger) error { // the next time, then
		// Pruning looks at every entry, so a long history that has room has it less often.
		sizes, l.Used = s.measure()
		l.NextPrune = l.Last + len(sizes)/4
		return nil
	})
	s.pruneOthers()
}

// measure returns the size of each entry, and of everything.
func (s *Store) measure() (sizes map[int]int64, total int64) {
	sizes = map[int]int64{}
	files, _ := os.ReadDir(s.dir) // what cannot be listed has no size
	for _, file := range files {
		stem, _, _ := strings.Cut(file.Name(), ".")
		number, _ := strconv.Atoi(stem)
		size := int64(entryCost)
		switch suffix := filepath.Ext(file.Name()); {
		case suffix == entrySuffix:
		case number != 0 && (suffix == indexSuffix || suffix == dataSuffix):
			continue // a second name of the snapshot
		default:
			info, err := file.Info()
			if err != nil || info.IsDir() {
				continue
			}
			size = info.Size()
		}
		sizes[number], total = sizes[number]+size, total+size
	}
	return sizes, total
}

func (s *Store) drop(number int) {
	// The entry goes last, so that what a crash leaves is found again.
	for _, suffix := range [...]string{packSuffix, leftSuffix, indexSuffix, dataSuffix, entrySuffix} {
		os.Remove(s.file(number, suffix))
	}
}

// thin writes a pack anew without some of its content, and returns the bytes that it has freed.
func (s *Store) thin(e *entry, how thinning) int64 {
	if e.Thinned >= how {
		return 0
	}
	old, header, err := s.openPack(e.Number, packSuffix)
	if err != nil || old == nil {
		return 0
	}
	defer old.Close()
	roots := e.roots()
	drops := func(r *pack.Record) bool {
		return r.DataSize > 0 && generated(r.Path, roots) != "" || how == dropLarge && r.DataSize > largeFile
	}
	worthwhile := false
	for r, err := range pack.Records(old, pack.Start) {
		if worthwhile = err == nil && drops(r); worthwhile {
			break
		}
	}
	var freed int64
	if worthwhile {
		// What it changed can be told only while the content is there.
		if _, err := s.count(e, nil); err != nil {
			return 0
		}
		if freed, err = s.rewrite(old, header, drops); err != nil {
			return 0
		}
	}
	e.Thinned, e.Incomplete, e.Packed = how, e.Incomplete || worthwhile, max(0, e.Packed-freed)
	_ = s.update(e) // the pack itself says what it lacks
	return freed
}

func (s *Store) rewrite(old *os.File, header pack.Header, drops func(*pack.Record) bool) (freed int64, err error) {
	f, err := os.OpenFile(filepath.Join(s.dir, "thinned.new"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	defer os.Remove(f.Name())
	if err := pack.Init(f, pack.Header{Limit: math.MaxInt64, Loss: header.Loss}); err != nil {
		return 0, err
	}
	w := pack.NewWriter(f)
	for r, err := range pack.Records(old, pack.Start) {
		if err != nil {
			return 0, err
		}
		var source io.Reader
		if drops(r) {
			r.Content = pack.Dropped
		} else if r.Content == pack.Saved {
			source = io.NewSectionReader(old, r.DataAt, r.DataSize)
		}
		if err := errors.Join(w.Append(r, source, false)); err != nil {
			return 0, err
		}
	}
	return size(old) - size(f), os.Rename(f.Name(), old.Name())
}

// pruneOthers removes the histories of projects that have not been used for their own time.
func (s *Store) pruneOthers() {
	for _, other := range all(s.dirs) {
		info, err := os.Stat(filepath.Join(other.dir, ledgerFile))
		if l := other.ledger(); err == nil && l.MaxAge > 0 && time.Since(info.ModTime()) > l.MaxAge {
			_ = other.clear(false) // a command still runs there
		}
	}
}

func all(dirs project.Dirs) []*Store {
	top := filepath.Dir(Dir(dirs))
	entries, _ := os.ReadDir(top) // there may be none yet
	var stores []*Store
	for _, dir := range entries {
		stores = append(stores, &Store{dir: filepath.Join(top, dir.Name())})
	}
	return stores
}

func (s *Store) ledger() (l ledger) {
	if f, err := os.Open(filepath.Join(s.dir, ledgerFile)); err == nil {
		defer f.Close()
		_ = json.NewDecoder(f).Decode(&l) // the project is then unknown
	}
	return l
}

// Measure returns the size of this project's history or, with every, of all projects'.
func Measure(dirs project.Dirs, every bool) []Usage {
	stores := []*Store{{dir: Dir(dirs)}}
	if every {
		stores = all(dirs)
	}
	var list []Usage
	for _, s := range stores {
		sizes, total := s.measure()
		if _, err := os.Lstat(filepath.Join(s.dir, snapshotName+dataSuffix)); err != nil {
			total -= sizes[0] // the ledger, which stays
		}
		list = append(list, Usage{filepath.Base(s.dir), s.ledger().Project, s.dir, total})
	}
	return list
}

// Clear removes the history that Measure has found, but for the entries of commands
// that still run. Later commands go on counting from the last number.
func Clear(u Usage) error { return (&Store{dir: u.Path}).clear(true) }

func (s *Store) clear(keepCount bool) error {
	open, err := numbers(filepath.Join(s.dir, running))
	open = slices.DeleteFunc(open, func(number int) bool {
		f, err := lock(s.runningFile(number), 0, lease.TrySole)
		if err != nil {
			return false
		}
		defer unlock(f)
		return os.Remove(f.Name()) == nil
	})
	if !keepCount {
		if len(open) > 0 {
			return err
		}
		return os.RemoveAll(s.dir)
	}
	err = errors.Join(err, s.withLedger(func(l *ledger) error {
		// No command begins while the ledger is locked.
		open, _ = numbers(filepath.Join(s.dir, running))
		files, err := os.ReadDir(s.dir)
		for _, file := range files {
			stem, suffix, _ := strings.Cut(file.Name(), ".")
			if number, _ := strconv.Atoi(stem); suffix != "" && suffix != "lock" && !slices.Contains(open, number) {
				err = errors.Join(err, os.Remove(filepath.Join(s.dir, file.Name())))
			}
		}
		_, l.Used = s.measure()
		l.NextPrune = 0
		return err
	}))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
