//go:build linux || darwin

package pack

import (
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// Another process can empty a folder after its removal has been recorded.
func TestFolderIsRemovedAfterWhatItHeld(t *testing.T) {
	root := t.TempDir()
	file, err := os.Create(root + "/pack")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	folder, inner := root+"/folder", root+"/folder/inner"
	if err := errors.Join(Init(file, Header{Limit: 1 << 20}), os.MkdirAll(inner, 0o700)); err != nil {
		t.Fatal(err)
	}
	r := NewRecorder(file, func(path string, why error) { t.Error(path, why) })
	remove := func(path string, meanwhile func() error) error {
		name := Name{Dir: unix.AT_FDCWD, Base: path, Path: path, Root: root}
		return r.Remove(name, func() error { return errors.Join(meanwhile(), unix.Rmdir(path)) })
	}
	if err := remove(folder, func() error { return remove(inner, func() error { return nil }) }); err != nil {
		t.Fatal(err)
	}
	var removed []string
	for record, err := range Records(file, Start) {
		if err != nil {
			t.Fatal(err)
		} else if record.Status != Failed {
			removed = append(removed, record.Path)
		}
	}
	if want := []string{inner, folder}; !slices.Equal(removed, want) {
		t.Errorf("the pack has %q, want %q", removed, want)
	}
}
