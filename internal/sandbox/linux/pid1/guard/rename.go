//go:build linux

package guard

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/drafts"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxSurvey bounds the names that are looked at, while all other calls wait, to
// see whether a folder may move to where other rules apply.
const maxSurvey = 4096

func (r *request) rename(fromOperand, toOperand operand, flags uint) error {
	const known = unix.RENAME_NOREPLACE | unix.RENAME_EXCHANGE | unix.RENAME_WHITEOUT
	exchange := flags&unix.RENAME_EXCHANGE != 0
	if flags&^known != 0 || exchange && flags != unix.RENAME_EXCHANGE {
		return unix.EINVAL
	}
	from, err := r.locate(fromOperand)
	if err != nil {
		return err
	}
	to, err := r.locate(toOperand)
	if err != nil {
		return cmp.Or(from.barred(), err)
	}
	if simple := flags&^unix.RENAME_NOREPLACE == 0 && !from.slash && !to.slash; simple && r.holds(to) {
		return r.holdRename(from, to, flags)
	} else if simple && r.holdsRemoval(from) && r.canTake(from, to) {
		return r.holdRenameAway(from, to, flags)
	}
	fromPlace, toPlace, err := r.judgeEnds(from, to, flags)
	if err == nil {
		err = r.followMove(from, to, exchange)
	}
	if err != nil {
		return err
	}
	concernsGit := fromPlace != (place{}) || toPlace != (place{}) || r.inStorage(to) || exchange && r.inStorage(from)
	if concernsGit || !r.indifferent(from.path, to.path) {
		done, err := r.renameWithCare(from, to, toPlace, flags)
		if err == nil && exchange {
			err = r.mayMove(to, from, fromPlace)
		}
		if done || err != nil {
			return err
		}
	}
	r.noticeObeyed(to.path)
	if err := r.tellOfGit(drafts.CommitIndex, from); err != nil {
		return err
	}
	defer func() { _ = r.tellOfGit(drafts.MoveRef, from) }() // it is too late to refuse
	defer r.recent.forget(false)
	return r.recordRename(from, to, exchange, func() error {
		return r.act(func() error { return unix.Renameat2(from.dir, from.spelled(), to.dir, to.spelled(), flags) })
	})
}

func (r *request) judgeEnds(from, to entry, flags uint) (fromPlace, toPlace place, err error) {
	// Across mounts, programs copy and then remove.
	r.removes = policy.Parent(from.path) != policy.Parent(to.path)
	fromPlace, fromErr := r.dismiss(from)
	if r.removes && fromErr == nil {
		r.makes, _ = from.kind() // zero if it has gone
	}
	r.removes = false
	if fromErr != nil && !errors.Is(fromErr, errKernel) {
		return fromPlace, toPlace, fromErr
	}
	wanted := needNothing
	if flags&unix.RENAME_NOREPLACE != 0 {
		wanted = needAbsent
	}
	if !to.plain && !r.rules.write(to.path).Allowed() {
		if _, err := from.kind(); errors.Is(err, unix.ENOENT) {
			return fromPlace, toPlace, err
		}
	}
	switch err := r.judge(to, wanted); {
	case errors.Is(err, errKernel) && fromErr == nil && r.rules.native(to.path):
		return fromPlace, toPlace, unix.EXDEV
	case err != nil:
		return fromPlace, toPlace, err
	case isHead(to) && !r.alone:
		return fromPlace, toPlace, errAlone
	case fromErr != nil:
		// What comes from an unguarded folder may hold anything, so mv must copy it.
		return fromPlace, toPlace, unix.EXDEV
	}
	return fromPlace, r.placeOf(to), nil
}

// indifferent reports whether a rename is harmless whatever it moves.
func (r *request) indifferent(from, to string) bool {
	return r.rules.sameBelow(from, to) && r.rules.through(from) == nil && r.rules.through(to) == nil &&
		gitZone(from) == gitZone(to) && !holdsGitFolders(to) && !r.refs.onRoute(from) && !r.refs.onRoute(to)
}

// gitZone tells apart the folders in which HEAD does not make a git folder.
func gitZone(path string) int {
	switch path = fold(path); {
	case gitrules.HoldsBranches(path):
		return 2
	case strings.HasSuffix(path, "/refs"):
		return 1
	}
	return 0
}

// renameWithCare looks at what is moved. It is done if it has made the change.
func (r *request) renameWithCare(from, to entry, at place, flags uint) (done bool, err error) {
	if err := cmp.Or(r.exclusive(), to.barred()); err != nil {
		return false, err
	}
	kind, err := from.kind()
	if err != nil {
		return false, err
	}
	plain := flags&^unix.RENAME_NOREPLACE == 0 && !from.slash && !to.slash && from.path != to.path
	if kind != unix.S_IFREG || !plain || !at.hasCheckedContent() {
		return false, r.mayMove(from, to, at)
	}
	if err := unix.Faccessat(from.dir, ".", unix.W_OK, 0); err != nil {
		return false, err
	}
	if err := r.record((*pack.Recorder).Write, to, func() error { return r.replace(from, to, at, flags) }); err != nil {
		return false, err
	}
	return true, r.record((*pack.Recorder).Remove, from, func() error { return unix.Unlinkat(from.dir, from.name, 0) })
}

// mayMove decides whether what is at from may arrive at to as it is.
func (r *request) mayMove(from, to entry, at place) error {
	kind, err := from.kind()
	if err != nil {
		return err
	}
	if at.part == gitrules.Head && !hasStore(to) && isStray(from) {
		return nil
	}
	if kind != unix.S_IFDIR {
		return r.admitAt(to, at, kind, needNothing)
	}
	for _, rule := range r.rules.below(from.path) {
		if rule.Glob == "" {
			d := report.ForPath(report.KindWrite, rule.Base, r.config.Home, closedBy(rule))
			d.Target, d.Rule = from.path, "moving it would move "+rule.Base+": "+d.Rule
			if d.Remedy.Grant == report.GrantWrite { // which would leave the rule, and the folder, in place
				d.Remedy = report.Advise("run this outside the sandbox")
			}
			return r.refuse(from, needPresent, d)
		}
	}
	if err := r.admitAt(to, at, kind, needNothing); err != nil {
		return err
	}
	dir, err := r.hold(openEntry(from, folderFlags, 0))
	if err != nil {
		return err
	}
	budget := maxSurvey
	if !r.keepsGitRules(dir, from, to, at) || !r.rules.sameBelow(from.path, to.path) && !r.survey(dir, from.path, to.path, &budget) {
		// As between two disks: mv then copies, and each name is judged.
		return unix.EXDEV
	}
	if at.part == gitrules.DotGit && !isGitFolder(dir, fold(from.path)) {
		return r.adopt(dir, to.path)
	}
	return nil
}

func (r *request) keepsGitRules(dir int, from, to entry, at place) bool {
	if at.part == gitrules.Hooks || at.part == gitrules.Remotes || r.bringsLinks(dir, from, to) {
		return false
	}
	if holdsGitFolders(to.path) && !holdsGitFolders(from.path) && !isGitFolder(dir, fold(from.path)) {
		return false
	}
	a, b := gitZone(from.path), gitZone(to.path)
	_, err := entry{dir: dir, name: "remotes"}.kind()
	return a == b || a+b == 1 && errors.Is(err, unix.ENOENT)
}

// survey reports whether all that is in dir is writable both under the path from
// and under the path to.
func (r *request) survey(dir int, from, to string, budget *int) bool {
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	folder := os.NewFile(uintptr(fd), from)
	defer folder.Close()
	names, err := folder.Readdirnames(*budget + 1)
	if *budget -= len(names); *budget < 0 || err != nil && !errors.Is(err, io.EOF) {
		return false
	}
	for _, name := range names {
		old, next := child(fd, from, name), child(fd, to, name)
		kind, err := old.kind()
		if err != nil || !r.rules.write(old.path).Allowed() || !r.rules.write(next.path).Allowed() || r.findPlace(next).known ||
			kind == unix.S_IFLNK && r.rules.through(next.path) != nil {
			return false
		}
		if kind == unix.S_IFDIR && !r.rules.sameBelow(old.path, next.path) && !r.surveyFolder(old, next.path, budget) {
			return false
		}
	}
	return true
}

func (r *request) surveyFolder(e entry, to string, budget *int) bool {
	dir, err := openEntry(e, folderFlags, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	return r.survey(dir, e.path, to, budget)
}
