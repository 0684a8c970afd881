// Package mountinfo reads the kernel's table of mounts.
package mountinfo

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Mount is one line of /proc/self/mountinfo.
type Mount struct {
	Device  string // "major:minor"
	Root    string // the part of the file system that is mounted
	Point   string
	Type    string
	Options string // of the file system
	Source  string
}

// Table lists mounts in the order they were made.
type Table []Mount

// Read returns this process's mounts.
func Read() (Table, error) { return ReadWith(os.ReadFile) }

// ReadWith is Read with another way to read a file.
func ReadWith(read func(path string) ([]byte, error)) (Table, error) {
	data, err := read("/proc/self/mountinfo")
	if err != nil {
		return nil, fmt.Errorf("read the mount table (is /proc mounted?): %w", err)
	}
	return Parse(string(data))
}

// Parse reads the format of proc_pid_mountinfo(5).
func Parse(text string) (Table, error) {
	var table Table
	for line := range strings.Lines(text) {
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		head, tail := strings.Split(before, " "), strings.Split(after, " ")
		if len(head) < 6 || len(tail) < 3 {
			return nil, fmt.Errorf("unexpected line in the mount table: %q", line)
		}
		table = append(table, Mount{
			Device: head[2], Root: unescape(head[3]), Point: unescape(head[4]),
			Type: tail[0], Source: unescape(tail[1]), Options: tail[2],
		})
	}
	return table, nil
}

// unescape undoes the kernel's octal escapes, such as \040 for a space.
func unescape(s string) string {
	for i := 0; i+3 < len(s); i++ {
		if s[i] != '\\' {
			continue
		}
		if c, err := strconv.ParseUint(s[i+1:i+4], 8, 8); err == nil {
			s = s[:i] + string([]byte{byte(c)}) + s[i+4:]
		}
	}
	return s
}

// Of returns the mount that holds p.
func (t Table) Of(p string) Mount {
	var found Mount
	for _, m := range t {
		if len(m.Point) >= len(found.Point) && policy.Within(p, m.Point) {
			found = m
		}
	}
	return found
}

// Shared maps each device that is mounted more than once to its mounts.
type Shared map[string][]Mount

// Shared groups the mounts by device.
func (t Table) Shared() Shared {
	shared := Shared{}
	for _, m := range t {
		shared[m.Device] = append(shared[m.Device], m)
	}
	for device, mounts := range shared {
		if len(mounts) == 1 {
			delete(shared, device)
		}
	}
	return shared
}

// Alias is another path to the same files.
type Alias struct {
	Path string
	Part bool // it shows only something below the original
}

// Aliases returns the other places at which p, on the mount home, appears.
func (s Shared) Aliases(home Mount, p string) []Alias {
	var aliases []Alias
	for _, m := range s[home.Device] {
		onDisk := path.Join(home.Root, strings.TrimPrefix(p, home.Point))
		var alias Alias
		switch {
		case policy.Within(onDisk, m.Root):
			alias.Path = path.Join(m.Point, strings.TrimPrefix(onDisk, m.Root))
		case policy.Within(m.Root, onDisk):
			alias = Alias{Path: m.Point, Part: true}
		default:
			continue
		}
		if !policy.Within(alias.Path, p) && !slices.Contains(aliases, alias) {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// WindowsDrives returns where WSL has mounted Windows drives.
func (t Table) WindowsDrives() []string {
	var points []string
	for _, m := range t {
		driveLetter := len(m.Source) >= 2 && m.Source[1] == ':' && len(strings.TrimRight(m.Source, `\`)) == 2
		if m.Type == "drvfs" || strings.HasPrefix(m.Source, "drvfs") || strings.Contains(m.Options, "aname=drvfs") || driveLetter {
			points = append(points, m.Point)
		}
	}
	return points
}
