//go:build linux

package guard

import (
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// draft is a file whose content arrives after its open, and is judged when it is
// closed. The caller writes a nameless temporary file, so no git ever reads content
// that has not passed, even if the guard dies.
//
// The name meanwhile has a placeholder, which holds the old content or nothing.
// A close cannot be stopped, so the guard has a lease on the placeholder: whoever
// opens it straight after the close waits for the verdict.
type draft struct {
	entry   // with a descriptor of its own
	at      place
	before  snapshot
	existed bool
	command uint64 // the writer, for the supervisor

	placeholder, temp *os.File
	leased            bool
}

func (r *request) newDraft(e entry, at place, how openHow) (*draft, error) {
	before, err := load(e)
	d := &draft{entry: e, at: at, before: before, existed: err == nil}
	if s := r.config.Supervisor; s != nil {
		d.command = s.CommandOf(r.call.TID)
	}
	var fd int
	switch {
	case errors.Is(err, unix.ENOENT):
		if how.need() == needPresent {
			return nil, err
		}
		fd, err = r.openFile(e, openHow{unix.O_RDWR | unix.O_CREAT | unix.O_EXCL, how.mode})
	case err == nil:
		// The kernel says whether the caller may write it. The file itself will not
		// do as the placeholder: it may have other names, or be open already.
		if fd, err = r.openFile(e, openHow{how.flags &^ unix.O_TRUNC, how.mode}); err == nil {
			_ = unix.Close(fd)
			fd, err = before.installOpen(e, 0)
		}
	}
	if err != nil {
		return nil, err
	}
	d.placeholder = os.NewFile(uintptr(fd), e.path)
	d.lease()
	if err = unix.Fstat(fd, &d.before.stat); err == nil {
		d.dir, err = unix.FcntlInt(uintptr(e.dir), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		_ = d.placeholder.Close()
		return nil, err
	}
	return d, nil
}

// openTemp returns the caller's descriptor.
func (d *draft) openTemp(how openHow) (int, error) {
	temp, own, err := scratch(d.entry, unix.O_RDWR)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Unlinkat(temp.dir, temp.name, 0) }()
	d.temp = os.NewFile(uintptr(own), d.path)
	if !how.has(unix.O_TRUNC) {
		if _, err := d.temp.Write(d.before.data); err != nil {
			return -1, err
		}
	}
	// The close of a descriptor that can only read would never be reported.
	flags := how.flags & (unix.O_ACCMODE | unix.O_APPEND)
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		flags = flags&unix.O_APPEND | unix.O_RDWR
	}
	_ = unix.Fchmod(own, 0o600) // some disks have no modes
	defer func() { _ = unix.Fchmod(own, d.before.stat.Mode&0o777) }()
	return openEntry(temp, flags|unix.O_CLOEXEC, 0)
}

// lease fails while the placeholder is open elsewhere, and on some network
// disks. A reader may then find the old content for a moment after the close.
func (d *draft) lease() {
	_, err := unix.FcntlInt(d.placeholder.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	d.leased = err == nil
}

func (d *draft) unlease() {
	_, _ = unix.FcntlInt(d.placeholder.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // there may be none
	d.leased = false
}

// awaited reports whether somebody waits for the lease.
func (d *draft) awaited() bool {
	kind, err := unix.FcntlInt(d.placeholder.Fd(), unix.F_GETLEASE, 0)
	return err != nil || kind != unix.F_WRLCK
}

// hasName reports whether the placeholder is still where it was made.
func (d *draft) hasName() bool { return isAt(int(d.placeholder.Fd()), d.dir, d.name) }

// conclude gives a closed draft its content, or rejects it.
func (g *Guard) conclude(d *draft) {
	if dir, err := g.pathOf(d.dir); err == nil {
		d.entry = child(d.dir, dir, d.name)
	}
	content, err := read(d.temp)
	if err == nil && !d.hasName() {
		// It was removed, or moved to an ordinary name: any other gets a copy.
		err = d.overwrite(content)
	} else if err == nil {
		if denial, refused := g.vet(d.entry, d.at, d.before.data, content); refused {
			if !g.holdHook(d) {
				g.reject(d, content, denial)
			}
			return
		}
		err = d.publish(content)
	}
	if err != nil {
		denial := g.gitDenial(d.path, "it could not be stored after its check: "+errorText(err))
		g.reject(d, content, denial)
	}
}

func errorText(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno.Error()
	}
	return err.Error()
}

// publish changes what has the name in one step, as far as any reader can tell.
func (d *draft) publish(content snapshot) error {
	if d.leased && !d.existed {
		return d.overwrite(content)
	}
	d.free()
	err := content.install(d.entry, 0)
	if err == nil && d.leased {
		_ = d.overwrite(content) // for those who wait, and have found the placeholder already
	}
	return err
}

func (d *draft) overwrite(content snapshot) error {
	if err := d.placeholder.Truncate(0); err != nil {
		return err
	}
	err := d.copyTo(d.placeholder, content)
	if err != nil {
		_ = d.placeholder.Truncate(0) // a part of it has not been judged
		return err
	}
	fd := int(d.placeholder.Fd())
	if content.stat.Mode != d.before.stat.Mode {
		_ = unix.Fchmod(fd, content.stat.Mode&0o777)
	}
	_ = unix.UtimesNano(ownFD(fd), []unix.Timespec{content.stat.Atim, content.stat.Mtim})
	return nil
}

// free gives back the temporary file's blocks, which may be the disk's last.
func (d *draft) free() { _ = d.temp.Truncate(0) }

// copyTo writes the content. More than any check accepts is not in memory.
func (d *draft) copyTo(file *os.File, content snapshot) error {
	if len(content.data) > gitrules.MaxConfig {
		_, err := io.Copy(io.NewOffsetWriter(file, 0), io.NewSectionReader(d.temp, 0, content.stat.Size))
		return err
	}
	d.free()
	_, err := file.WriteAt(content.data, 0)
	return err
}

// reject deals with content that cannot have its name, though its writer was
// told that all is well. It may be the only copy: mv removes its source next.
func (g *Guard) reject(d *draft, content snapshot, denial report.Denial) {
	d.withdraw()
	if kept, err := g.keep(d, content); err != nil {
		denial.Rule += "; what was written could not be kept: " + errorText(err)
	} else {
		denial.Rule += "; what was written is kept as " + kept
	}
	g.report(denial)
}

// keep stores refused content under a name that means nothing to git.
func (g *Guard) keep(d *draft, content snapshot) (string, error) {
	const most = 100
	for n, suffix := 2, ".refused"; ; n, suffix = n+1, ".refused-"+strconv.Itoa(n) {
		if d.at.part == gitrules.Hooks {
			suffix += ".sample" // some hook managers run pre-commit.*
		}
		e := d.sibling(d.name + suffix)
		if old, err := load(e); err == nil && len(old.data) <= gitrules.MaxConfig && string(old.data) == string(content.data) {
			return e.path, nil
		}
		if !g.rules.write(e.path).Allowed() {
			return "", unix.EACCES
		}
		fd, err := openEntry(e, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if errors.Is(err, unix.EEXIST) && n <= most {
			continue
		} else if err != nil {
			return "", err
		}
		file := os.NewFile(uintptr(fd), e.path)
		if err = errors.Join(d.copyTo(file, content), file.Close()); err != nil {
			_ = unix.Unlinkat(e.dir, e.name, 0)
		}
		return e.path, err
	}
}

// withdraw removes the placeholder of a file that did not exist. If it stays,
// it is empty.
func (d *draft) withdraw() {
	if !d.existed && d.hasName() {
		_ = unix.Unlinkat(d.dir, d.name, 0)
	}
}

func (d *draft) close() {
	_ = unix.Close(d.dir)
	_ = d.placeholder.Close()
	_ = d.temp.Close() // it may be nil
}
