//go:build linux

package guard

import "golang.org/x/sys/unix"

// oldCalls lists the calls that newer architectures have only in their *at form.
func oldCalls(trace bool) []call {
	const creat = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	list := []call{
		{unix.SYS_OPEN, writes(1, trace), func(r *request) error { return r.openPlain(cwd(0), r.call.Int(1), r.call.Args[2]) }},
		{unix.SYS_CREAT, nil, func(r *request) error { return r.openPlain(cwd(0), creat, r.call.Args[1]) }},
		{unix.SYS_MKDIR, nil, func(r *request) error { return r.mkdir(cwd(0), r.call.Args[1]) }},
		{unix.SYS_MKNOD, nil, func(r *request) error { return r.mknod(cwd(0), r.call.Args[1], r.call.Int(2)) }},
		{unix.SYS_SYMLINK, nil, func(r *request) error { return r.symlink(cwd(1)) }},
		{unix.SYS_LINK, nil, func(r *request) error { return r.link(cwd(0), cwd(1), 0) }},
		{unix.SYS_UNLINK, nil, func(r *request) error { return r.unlink(cwd(0), 0) }},
		{unix.SYS_RMDIR, nil, func(r *request) error { return r.unlink(cwd(0), unix.AT_REMOVEDIR) }},
		{unix.SYS_RENAME, nil, func(r *request) error { return r.rename(cwd(0), cwd(1), 0) }},
		{unix.SYS_CHMOD, nil, func(r *request) error { return r.chmod(subject{cwd(0), 0}, 1) }},
		accessCall(unix.SYS_ACCESS, cwd(0), trace),
	}
	if trace {
		list = append(list, looks(unix.SYS_STAT, cwd(0)), looks(unix.SYS_LSTAT, cwd(0)))
	}
	return list
}

func oldAttributeCalls() []call {
	const microseconds = 1000
	path := subject{cwd(0), 0}
	return []call{
		{unix.SYS_CHOWN, nil, func(r *request) error { return r.chown(path, 1) }},
		{unix.SYS_LCHOWN, nil, func(r *request) error { return r.chown(subject{cwd(0), unix.AT_SYMLINK_NOFOLLOW}, 1) }},
		{unix.SYS_UTIME, nil, func(r *request) error { return r.setTimes(path, 1, 0) }},
		{unix.SYS_UTIMES, nil, func(r *request) error { return r.setTimes(path, 1, microseconds) }},
		{unix.SYS_FUTIMESAT, nil, func(r *request) error { return r.setTimes(r.timesOf(0), 2, microseconds) }},
	}
}
