//go:build linux

// Package proctree lists processes from /proc.
package proctree

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Task is a process or one of its threads.
type Task struct {
	ID     int
	Parent int
	Group  int
	State  byte // as in proc_pid_stat(5)
	Name   string
}

// Descendants returns the processes below root, parents first.
func Descendants(root int) ([]Task, error) {
	all, err := list("/proc")
	if err != nil {
		return nil, err
	}
	return below(root, all), nil
}

// Confined reports whether a process group has members, and all below root.
func Confined(group, root int) bool {
	all, _ := list("/proc") // then it has none
	members := func(tasks []Task) (n int) {
		for _, t := range tasks {
			if t.Group == group {
				n++
			}
		}
		return n
	}
	return members(all) > 0 && members(all) == members(below(root, all))
}

func below(root int, all []Task) []Task {
	children := map[int][]Task{}
	for _, t := range all {
		children[t.Parent] = append(children[t.Parent], t)
	}
	found := children[root]
	delete(children, root)
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].ID]...)
		delete(children, found[i].ID)
	}
	return found
}

// Threads returns the threads of a process; none if it has gone.
func Threads(pid int) []Task {
	threads, _ := list("/proc/" + strconv.Itoa(pid) + "/task")
	return threads
}

// Get returns one task, unless it has gone.
func Get(id int) (Task, bool) { return read("/proc", strconv.Itoa(id)) }

func list(dir string) ([]Task, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	var tasks []Task
	for _, e := range entries {
		if t, ok := read(dir, e.Name()); ok {
			tasks = append(tasks, t)
		}
	}
	return tasks, nil
}

func read(dir, name string) (Task, bool) {
	id, err := strconv.Atoi(name)
	if err != nil {
		return Task{}, false
	}
	data, err := os.ReadFile(dir + "/" + name + "/stat")
	// A process chooses its name, brackets and all.
	stat := string(data)
	open, shut := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	if err != nil || open < 0 || shut < open {
		return Task{}, false
	}
	t := Task{ID: id, Name: stat[open+1 : shut]}
	_, err = fmt.Sscanf(stat[shut+1:], " %c %d %d", &t.State, &t.Parent, &t.Group)
	return t, err == nil
}

// TagLimit is the resource limit that holds a tag. Every child inherits it, across
// exec too, and Linux has not enforced it since 2.4.
const TagLimit = unix.RLIMIT_LOCKS

// Tag returns the number of the command that a task belongs to, or zero if it has gone.
func Tag(id int) uint64 {
	var limit unix.Rlimit
	_ = unix.Prlimit(id, TagLimit, nil, &limit)
	return limit.Cur
}
