//go:build linux || darwin

package held

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// placeholder is an empty file or folder at a protected name. An installer makes the
// folder of its file, and looks at the file after writing it, so both have to be
// there while it runs. Neither holds anything that the host could obey.
type placeholder struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	Folder  bool   `json:"folder,omitempty"`
	Inode   uint64 `json:"inode"`
	PID     int    `json:"pid"`  // of the supervisor
	Desk    string `json:"desk"` // empty for a folder that stays only for other desks' placeholders
	Command uint64 `json:"command"`
}

func placeholderName(path string) string { return madeFolder + "/" + digest(path) }

// isPlaceholder does not hold for one that the user has written to or replaced.
func (s *Store) isPlaceholder(path string) bool {
	var p placeholder
	if s.folder.Read(placeholderName(path), version, &p) != nil || p.Path != path {
		return false
	}
	st, err := statAt(path)
	if err != nil || p.Inode != 0 && p.Inode != st.Ino {
		return false
	}
	return p.Folder || st.Mode&unix.S_IFMT == unix.S_IFREG && st.Size == 0
}

// onHost returns what the user has at a path.
func (s *Store) onHost(path string) (*File, error) {
	f, err := readAt(path)
	if f != nil && len(f.Data) == 0 && s.isPlaceholder(path) {
		return nil, nil
	}
	return f, err
}

func (s *Store) note(p placeholder) error {
	data, err := json.Marshal(p)
	if err == nil {
		err = os.WriteFile(s.folder.Path("made.new"), data, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(s.folder.Path("made.new"), s.folder.Path(placeholderName(p.Path)))
}

// adopt forgets that a path was a placeholder.
func (s *Store) adopt(path string) { os.Remove(s.folder.Path(placeholderName(path))) }

// clear removes the placeholder at a path, if there is one. A folder stays if it has
// been put to use. It reports whether one was removed.
func (s *Store) clear(p placeholder) bool {
	flags := 0
	if p.Folder {
		flags = unix.AT_REMOVEDIR
	}
	if !s.isPlaceholder(p.Path) {
		s.adopt(p.Path)
		return false
	}
	err := removeAt(p.Path, flags)
	if p.Desk = ""; err == nil || !p.Folder || !s.holdsOnlyPlaceholders(p.Path) || s.note(p) != nil {
		s.adopt(p.Path)
	}
	return err == nil
}

func (s *Store) holdsOnlyPlaceholders(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !s.isPlaceholder(dir + "/" + e.Name()) })
}

// sweep clears the chosen placeholders and those of supervisors that have died, and
// returns the folders among them.
func (s *Store) sweep(chosen func(placeholder) bool) (folders []string) {
	entries, _ := os.ReadDir(s.folder.Path(madeFolder))
	var all []placeholder
	for _, e := range entries {
		var p placeholder
		if s.folder.Read(madeFolder+"/"+e.Name(), version, &p) == nil && p.PID > 0 {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b placeholder) int { return strings.Compare(b.Path, a.Path) })
	for _, p := range all {
		abandoned := p.Desk == "" || errors.Is(unix.Kill(p.PID, 0), unix.ESRCH)
		if !chosen(p) && !abandoned {
			continue
		}
		if s.clear(p) && p.Folder {
			folders = append(folders, p.Path)
		}
	}
	return folders
}
