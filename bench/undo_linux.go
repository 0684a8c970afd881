package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// helperName is this program where it times calls, or watches another's memory.
const helperName = "bench-helper"

func undoOff() sandbox {
	return sandbox{name: "deadbolt, undo off", prefix: []string{
		"deadbolt", "run", "--settings", `{"sandbox":{"undo":{"enabled":false}}}`, "--",
	}}
}

// forget keeps the history from filling up, which would spare it the saving.
const forget = "rm -rf ~/.local/state/deadbolt/history"

func removeRow(w *world) ([]contender, error) {
	dir, err := w.project("remove")
	if err != nil {
		return nil, err
	}
	work := fileWork{args: []string{"rm", "-rf", "src"}, reset: forget + "; tar xf ../source.tar", check: "test ! -e src"}
	return w.fileContenders(dir, work, w.theirs()...), w.packSource(dir)
}

// smallFiles makes count files of 2 KiB, in folders of 100 under files/. They are
// not synced, since freeing a block can take longer than all that is to be measured.
func smallFiles(dir string, count int) error {
	files, content := map[string]string{}, strings.Repeat("x", 2048)
	for i := range count {
		files[smallFile(i)] = content
	}
	return writeFiles(dir, files)
}

func smallFile(i int) string { return fmt.Sprintf("files/%d/%d", i/100, i) }

func callsRow(w *world) ([]contender, error) {
	dir, err := w.project("calls")
	count := max(100, 4000/w.fraction)
	return each(slices.Concat([]sandbox{native()}, w.ours(), []sandbox{undoOff()}), func(s sandbox) ([]float64, error) {
		if err := errors.Join(w.shell(dir, forget), smallFiles(dir, count)); err != nil {
			return nil, err
		}
		return figures(w.inside(s, dir, helperName, "calls", strconv.Itoa(count)))
	}), err
}

func peakRow(w *world) ([]contender, error) {
	dir, err := w.project("peak")
	var all []contender
	for _, count := range []int{12_800 / w.fraction, 128_000 / w.fraction} {
		all = append(all, contender{name: fmt.Sprint("deadbolt, ", count, " files"), sample: func() ([]float64, error) {
			if err := errors.Join(w.shell(dir, forget), smallFiles(dir, count)); err != nil {
				return nil, err
			}
			return figures(w.command(dir, helperName, "peak", "deadbolt", "run", "rm", "-rf", "files"))
		}})
	}
	return all, err
}

// figures returns the numbers that a command prints.
func figures(cmd *exec.Cmd) (list []float64, err error) {
	_, out, err := timed(cmd)
	for word := range strings.FieldsSeq(out) {
		figure, parseErr := strconv.ParseFloat(word, 64)
		list, err = append(list, figure), errors.Join(err, parseErr)
	}
	return list, err
}

func helper(args []string) error {
	if args[0] == "peak" {
		// A child's peak starts at its parent's size, so the benchmark cannot be that itself.
		cmd := exec.Command(args[1], args[2:]...)
		if err := cmd.Run(); err != nil {
			return err
		}
		fmt.Println(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024)
		return nil
	}
	count, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	return errors.Join(timeEach(0, count/2, unix.Unlink), timeEach(count/2, count, overwrite))
}

// timeEach prints the microseconds that a change to one of the small files takes.
func timeEach(from, to int, change func(path string) error) error {
	start := time.Now()
	for i := from; i < to; i++ {
		if err := change(smallFile(i)); err != nil {
			return &os.PathError{Op: "change", Path: smallFile(i), Err: err}
		}
	}
	fmt.Println(time.Since(start).Seconds() * 1e6 / float64(to-from))
	return nil
}

func overwrite(path string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = unix.Write(fd, []byte("new\n"))
	return errors.Join(err, unix.Close(fd))
}
