//go:build linux

package linux

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// refusal means that the host's configuration rules an engine out. Nothing else
// may lead to a weaker engine or to none: a sandboxed command can use up
// processes, memory or descriptors, and so make a start fail in any other way.
type refusal struct {
	engine plan.Engine
	err    error
}

func (r *refusal) Error() string { return string(r.engine) + ": " + r.err.Error() }
func (r *refusal) Unwrap() error { return r.err }

// refusingErrnos are the answers of a security module, a seccomp filter or a
// kernel that lacks the feature. No shortage gives one of them.
var refusingErrnos = [...]unix.Errno{unix.EPERM, unix.EACCES, unix.EROFS, unix.ENOSYS, unix.EINVAL, unix.EOPNOTSUPP}

const processLimit = "the limit on processes is used up (ulimit -u, or the cgroup's pids.max)"

// worked holds the engines that have built a sandbox in this process. The host
// has then shown that it allows them, whatever a later failure looks like.
var worked sync.Map

// classify returns a *refusal if the failure to build an empty sandbox is known
// to come from the host's configuration, and a plain error otherwise.
func classify(name plan.Engine, err error) error {
	switch {
	case isRefusing(err), isWSL1(sysctl("kernel.osrelease")):
	case bwrapSaid(err, "no permissions to creat"), bwrapSaid(err, "kernel does not support user namespaces"):
	case failedWith(err, unix.ENOSPC), bwrapSaid(err, "(enospc)"):
		if disablingSysctl() == "" {
			return errors.New("cannot make a sandbox: the limit on namespaces is used up (sysctl user.max_user_namespaces and its siblings)")
		}
	case failedWith(err, unix.EAGAIN):
		return fmt.Errorf("start the sandbox: %w; %s", err, processLimit)
	default:
		return fmt.Errorf("start the sandbox: %w", err)
	}
	return &refusal{name, err}
}

func isRefusing(err error) bool {
	return slices.ContainsFunc(refusingErrnos[:], func(errno unix.Errno) bool { return failedWith(err, errno) })
}

func failedWith(err error, errno unix.Errno) bool {
	return errors.Is(err, errno) || bwrapSaid(err, errno.Error())
}

// bwrapSaid looks for a phrase in lower case. bwrap gives only text, and has no
// locale to translate it.
func bwrapSaid(err error, phrase string) bool {
	_, said, ok := strings.Cut(err.Error(), "bwrap: ")
	return ok && strings.Contains(strings.ToLower(said), phrase)
}

// runtimeFailure shortens what Go's runtime prints when it ends init.
func runtimeFailure(output string) error {
	if strings.Contains(output, "failed to create new OS thread") {
		return errors.New("the sandbox's init process could not start a thread; " + processLimit)
	}
	message, _, _ := strings.Cut(output, "\n\n")
	return errors.New(strings.TrimSpace(message))
}
