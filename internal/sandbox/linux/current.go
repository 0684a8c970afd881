//go:build linux

package linux

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// A session outlasts the rules and the files that its first sandbox was built for.
// This file keeps each generation as tight as a new one would be, or ends it.

// Update implements engine.Sandbox.
func (s *Session) Update(spec engine.Spec) error {
	return s.withEngine(&spec, func(features plan.Features) error {
		s.placing.Lock()
		defer s.placing.Unlock()
		held := new(placeholder.Set)
		defer s.keep(held)
		final := s.memos.finalSpec(spec, features)
		if err := final.SetUpCaches(); err != nil {
			return err
		}
		_, _, err := s.enforce(final, features, held)
		return err
	})
}

// enforce plans a sandbox for spec, and brings the present ones up to that plan.
func (s *Session) enforce(spec *engine.Spec, features plan.Features, held *placeholder.Set) (*plan.Plan, diskState, error) {
	withoutTerminal := *spec
	withoutTerminal.Files = nil
	planned, err := s.memos.makePlan(&withoutTerminal, features, held)
	if err != nil {
		return nil, diskState{}, err
	}
	disk := diskState{mounts: stampMounts(planned)}
	var outdated []*generation
	for _, g := range s.superseded(spec) {
		why := g.tighten(spec.Policy, planned, disk)
		if why == "" {
			if planned.Network.LocalBinding.Value {
				g.startPublishing()
				g.rights.Network.LocalBinding = planned.Network.LocalBinding
			}
			continue
		}
		if running := g.running(); len(running) > 0 {
			text := fmt.Sprintf("%s, so the session stopped what had started earlier: %s", why, describe(g.processes(), running))
			spec.Notice(text)
			for _, p := range slices.DeleteFunc(running, func(p *process) bool { return isClosed(p.exited) }) {
				p.spec.Notice(text)
			}
		}
		outdated = append(outdated, g)
	}
	endAll(outdated)
	s.mu.Lock()
	news := s.news
	s.news = nil
	s.mu.Unlock()
	for _, line := range news {
		spec.Notice(line)
	}
	return planned, disk, nil
}

// tighten mounts what the generation lacks of a plan. If that is not enough to take
// away every right that the rules no longer give, it says why it has to end.
func (g *generation) tighten(rules *policy.Policy, planned *plan.Plan, disk diskState) (why string) {
	var covers []plan.Mount
	for _, m := range planned.Tree.Mounts {
		if closes(m) && g.disk.mounts[m.Path] != disk.mounts[m.Path] {
			m.Stubs = nil
			covers = append(covers, m)
		}
	}
	// A grant that came after the generation was built can go again at no loss to it.
	var losses []policy.Loss
	if g.checked != rules && len(policy.Losses(g.checked, rules)) > 0 {
		losses = policy.Losses(&g.rights, rules)
	}
	for _, loss := range losses {
		covered := g.keeper != nil && slices.ContainsFunc(planned.Tree.Mounts, func(m plan.Mount) bool {
			return closes(m) && policy.Within(loss.Path, m.Path)
		})
		// The guard knows a git folder when it sees one.
		guarded := g.plan.Guard && !loss.Read && strings.Contains(loss.Path+"/", "/.git/")
		if !loss.FoundOnDisk || !covered && !guarded {
			return loss.Text
		}
	}
	if g.plan.Engine != planned.Engine || planned.Guard && !g.plan.Guard {
		return "the engine has changed"
	}
	g.checked = rules
	if g.keeper == nil {
		return g.exposed(covers)
	}
	if g.stack != nil {
		g.stack.DropOutdated()
	}
	if len(covers) > 0 || g.stack != nil {
		if err := g.keeper.ask(protocol.Order{Cover: &protocol.View{ID: g.id, Tree: plan.Tree{Mounts: covers}}}); err != nil {
			return "a new file could not be protected (" + err.Error() + ")"
		}
	}
	for _, m := range covers {
		g.disk.mounts[m.Path] = disk.mounts[m.Path]
	}
	return ""
}

// closes reports whether a mount only takes rights away.
func closes(m plan.Mount) bool {
	opens := m.Kind == plan.Writable || m.Kind == plan.Layered
	return !opens && !m.Covered && !m.MakePoint
}

// exposed names a file that a generation without a keeper has neither a mount for,
// nor the guard or Landlock to stand in for one.
func (g *generation) exposed(missing []plan.Mount) string {
	for _, m := range missing {
		guarded := m.Kind == plan.ReadOnly && g.plan.Guard
		excluded := g.plan.ABI > 0 && slices.Contains(g.plan.Landlock.Excluded, m.Path)
		if !guarded && !excluded && m.Kind != plan.Replaced {
			return m.Path + " has been made or replaced outside, and this engine cannot protect it in a running sandbox"
		}
	}
	return ""
}

// serves reports whether the generation, once tightened, is the sandbox that was planned.
func (g *generation) serves(spec *engine.Spec, planned *plan.Plan, disk diskState) bool {
	own := g.plan
	same := own.Features == planned.Features && own.Home == planned.Home &&
		reflect.DeepEqual(own.Files, planned.Files) && reflect.DeepEqual(own.Network, planned.Network) &&
		slices.Equal(own.Tree.Devices, planned.Tree.Devices) && slices.Equal(own.Tree.Pins, planned.Tree.Pins)
	if !same || !reflect.DeepEqual(opening(own), opening(planned)) {
		return false
	}
	// Without a keeper a new generation is cut off from what is running, which is worse
	// than most of what this one may lack.
	stay := !own.Kept && len(g.running()) > 0
	mounted := maps.Equal(g.disk.present(disk.mounts), disk.mounts) || stay && g.disk.sameRoots(own, disk)
	return mounted && g.showsLayers(planned) && g.grantsSiblings(spec, stay)
}

// opening returns the mounts that no cover can stand for.
func opening(p *plan.Plan) []plan.Mount {
	return slices.DeleteFunc(slices.Clone(p.Tree.Mounts), func(m plan.Mount) bool { return closes(m) && m.Kind != plan.Replaced && len(m.Stubs) == 0 })
}

// diskState is what a plan took for granted about the host's files.
type diskState struct {
	mounts  map[string]stamp   // by mount point
	folders map[string]listing // those whose entries Landlock grants one by one
}

// stamp tells a file from one that has taken its name, and perhaps its inode number.
type stamp struct {
	major, minor uint32
	inode        uint64
	born         unix.StatxTimestamp
}

func stampOf(path string) (s stamp, modified unix.StatxTimestamp, mode uint16) {
	var st unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st) // zero if it has gone
	if st.Mask&unix.STATX_BTIME == 0 && st.Mode&unix.S_IFMT != unix.S_IFDIR {
		st.Btime = st.Ctime
	}
	return stamp{st.Dev_major, st.Dev_minor, st.Ino, st.Btime}, st.Mtime, st.Mode
}

func stampMounts(p *plan.Plan) map[string]stamp {
	stamps := map[string]stamp{}
	for _, m := range p.Tree.Mounts {
		stamps[m.Path], _, _ = stampOf(m.Path)
	}
	for _, path := range slices.Concat(p.Landlock.Guarded, p.Landlock.Native) {
		stamps[path], _, _ = stampOf(path)
	}
	return stamps
}

// present leaves out the mounts that have fallen off a file that is gone.
func (d diskState) present(wanted map[string]stamp) map[string]stamp {
	present := maps.Clone(d.mounts)
	maps.DeleteFunc(present, func(path string, was stamp) bool {
		if _, planned := wanted[path]; planned {
			return false
		}
		now, _, _ := stampOf(path)
		return now != was
	})
	return present
}

// sameRoots reports whether the mounts that give rights are on the same files in both.
func (d diskState) sameRoots(p *plan.Plan, now diskState) bool {
	return !slices.ContainsFunc(p.Tree.Mounts, func(m plan.Mount) bool { return !closes(m) && d.mounts[m.Path] != now.mounts[m.Path] })
}

// listing is a folder's entries, and when it last changed.
type listing struct {
	modified unix.StatxTimestamp
	entries  map[string]stamp
}

func list(dir string) listing {
	l := listing{entries: map[string]stamp{}}
	_, l.modified, _ = stampOf(dir)
	entries, _ := os.ReadDir(dir) // what cannot be listed is not granted either
	for _, e := range entries {
		path := strings.TrimSuffix(dir, "/") + "/" + e.Name()
		l.entries[path], _, _ = stampOf(path)
	}
	return l
}

func listSplit(p *plan.Plan) map[string]listing {
	folders := map[string]listing{}
	for _, dir := range p.Landlock.Split {
		if p.ABI > 0 {
			folders[dir] = list(dir)
		}
	}
	return folders
}

// grantsSiblings reports whether the host has made nothing beside a hidden file that
// the generation's Landlock domain would keep the command from reading. With
// lenient, a new name counts only if the command mentions it.
func (g *generation) grantsSiblings(spec *engine.Spec, lenient bool) bool {
	for dir, known := range g.disk.folders {
		_, modified, mode := stampOf(dir)
		if modified == known.modified {
			continue
		}
		now := list(dir)
		for path, s := range now.entries {
			if _, excluded := slices.BinarySearch(g.plan.Landlock.Excluded, path); excluded || known.entries[path] == s {
				continue
			}
			// All programs make files in /tmp, which is split only if the home folder lies in it.
			_, replaced := known.entries[path]
			if unlikely := mode&unix.S_ISVTX != 0 || lenient && !replaced; !unlikely || mentions(spec, path) {
				return false
			}
			now.modified = known.modified
		}
		g.disk.folders[dir] = listing{now.modified, known.entries}
	}
	return true
}

func mentions(spec *engine.Spec, path string) bool {
	path = strings.TrimPrefix(path, spec.Dirs.Home) // a script may spell it with ~ or $HOME
	return slices.ContainsFunc(slices.Concat(spec.Args, spec.Env, []string{spec.Dir}), func(text string) bool { return strings.Contains(text, path) })
}

// needs reports whether a set has placeholders that are not yet kept for the generation.
func (g *generation) needs(held *placeholder.Set) (needed bool) {
	for path := range held.Paths() {
		s, _, _ := stampOf(path)
		if key := fmt.Sprint(path, s); !g.held[key] {
			g.held[key], needed = true, true
		}
	}
	return needed
}
