package e2e

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// underQuota runs a command in a project on a disk that has a quota. The limit
// is in KiB and inodes.
func underQuota(t *testing.T, limit string, args ...string) testbed.Result {
	t.Helper()
	if os.Getenv("DEADBOLT_TEST_QUOTAS") == "" || os.Geteuid() != 0 {
		t.Skip("needs root, and the kernel with quotas that scripts/test-in-qemu provides")
	}
	const script = `/usr/sbin/mke2fs -q -t ext4 -b 4096 -O quota ../disk 64M > /dev/null; mount -o loop,usrquota ../disk $PWD
		cd $PWD; mkdir project; cd project; probe set-quota $0
		exec setpriv --bounding-set=-sys_resource "$@" # with which root may exceed it`
	return testbed.New(t).Run("unshare", slices.Concat([]string{"-m", "sh", "-ec", script, limit}, args)...)
}

func TestGuardedCallsFailLikeNativeOnesAtAQuota(t *testing.T) {
	needsGuard(t)
	t.Parallel()
	for seed, limit := range []string{"24 1000", "10000 10"} {
		args := []string{"probe", "file-ops", strconv.Itoa(seed), "1", "800"}
		native := underQuota(t, limit, args...).Out("quota exceeded")
		sameCalls(t, seed, 800, native, underQuota(t, limit, append([]string{"deadbolt", "run"}, args...)...))
	}
}

func TestHistoryLeavesRoomInAQuota(t *testing.T) {
	needsGuard(t)
	t.Parallel()
	const script = `export XDG_STATE_HOME=${PWD%/*}/state
		fill='for n in $(seq 60); do head -c 81920 /dev/zero > $n; done'
		sh -ec "$fill"
		deadbolt run -c "set -e; $fill; head -c 409600 /dev/zero > more"
		deadbolt history`
	underQuota(t, "8192 1000", "sh", "-ec", script).OK().Err("undo will not be able to restore.*nearly full").Out("not all saved")
}
