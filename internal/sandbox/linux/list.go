//go:build linux

package linux

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// Processes implements engine.Sandbox.
func (s *Session) Processes() (all []engine.Running) {
	for _, g := range s.live() {
		all = append(all, g.processes()...)
	}
	return all
}

// processes lists the commands' processes, parents first.
func (b *sandbox) processes() (all []engine.Running) {
	running := b.running()
	if len(running) == 0 {
		return nil
	}
	tasks, _ := proctree.Descendants(b.root().PID) // none, if they cannot be listed
	var listening map[uint64]uint16
	for _, t := range tasks {
		tag := proctree.Tag(t.ID)
		line, _ := os.ReadFile("/proc/" + strconv.Itoa(t.ID) + "/cmdline") // empty once it has ended
		args := strings.Split(strings.TrimRight(string(line), "\x00"), "\x00")
		isOurs := len(args) > 1 && strings.HasPrefix(args[1], "--deadbolt-sandbox-")
		if t.State == 'Z' || isOurs || !slices.ContainsFunc(running, func(p *process) bool { return p.id() == protocol.CommandID(tag) }) {
			continue
		}
		if listening == nil {
			listening = proctree.Listening(t.ID)
		}
		if len(line) == 0 {
			args = []string{t.Name}
		}
		all = append(all, engine.Running{Command: tag, PID: innerPID(t.ID), Args: args, Ports: portsOf(t.ID, listening), OwnLoopback: b.plan.Engine != plan.LandlockOnly})
	}
	return all
}

func portsOf(pid int, listening map[uint64]uint16) (ports []uint16) {
	dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
	entries, _ := os.ReadDir(dir) // none, once it has ended
	for _, e := range entries {
		var inode uint64
		target, _ := os.Readlink(dir + e.Name())
		if _, err := fmt.Sscanf(target, "socket:[%d]", &inode); err == nil && listening[inode] != 0 {
			ports = append(ports, listening[inode])
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// describe names processes and the commands that started them.
func describe(processes []engine.Running, commands []*process) string {
	return engine.Names(processes) + ", from " + texts(commands)
}

func texts(commands []*process) string {
	var all []string
	for _, p := range commands {
		all = append(all, p.spec.Text)
	}
	return engine.Quoted(all)
}

// explainDistance says what a command in one generation cannot do to the processes of
// the others: once where it cannot reach them, and otherwise when it would miss them.
func (s *Session) explainDistance(spec *engine.Spec, own *generation, fresh bool) {
	looksInside := slices.ContainsFunc(strings.FieldsFunc(spec.Text, func(r rune) bool { return !unicode.IsLetter(r) }), func(word string) bool {
		return word == "lsof" || word == "fuser" || word == "ss" || word == "netstat"
	})
	cutOff := fresh && !own.plan.Kept
	if !looksInside && !cutOff {
		return
	}
	var others []engine.Running
	for _, g := range s.live() {
		if g != own {
			others = append(others, g.processes()...)
		}
	}
	if own.plan.Kept {
		others = slices.DeleteFunc(others, func(p engine.Running) bool { return len(p.Ports) == 0 })
	}
	const earlier = " started under other rules, "
	switch {
	case len(others) == 0:
	case own.plan.Kept:
		spec.Notice(engine.Names(others) + earlier + "so lsof and its like miss that; kill works with the ID")
	case own.plan.Engine == plan.LandlockOnly:
		spec.Notice(engine.Names(others) + earlier + "so commands can no longer signal that; deadbolt stop ends it")
	default:
		spec.Notice(engine.Names(others) + earlier + "so with bubblewrap commands can no longer reach that; run deadbolt stop, and start it again")
	}
}
