package settings

import (
	"fmt"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

func TestSRTReadsOnlyItsOwnFile(t *testing.T) {
	w := newWorld(t, files{
		claudeFile: hosts(`"claude.test"`), projectFile: "broken", managedFile: hosts(`"managed.test"`),
		"home/" + srtFile: `{"network":{"allowedDomains":["srt.test"]},"filesystem":{"allowWrite":[".","/tmp"],"denyRead":["/x"]},"bwrapPath":"/b"}`,
	})
	w.flags.SRT = true
	r := w.load()
	p := r.Policy
	equal(t, hostList(p.Network.Allow), "srt.test")
	equal(t, w.paths(p.Files.AllowWrite)+" "+w.paths(p.Files.DenyRead)+" "+p.Engine.BwrapPath.Value, "project /tmp /x /b")
	equal(t, p.SRT && p.Credentials.NoPreset.Value && r.Notices == nil, true)

	w.write(flagFile, `{"filesystem":{"allowWrite":["out"]}}`)
	w.flags.Settings = []string{w.root + "/" + flagFile}
	equal(t, w.paths(w.load().Policy.Files.AllowWrite), "project/out")

	w.write(flagFile, hosts(`"a.test"`))
	_, err := w.try()
	contains(t, fmt.Sprint(err), "deadbolt run --settings FILE")
}

func TestUpdateReplacesOnlyTheHostLists(t *testing.T) {
	w := newWorld(t, files{"home/" + srtFile: `{"network":{"allowedDomains":["a.test"]},"filesystem":{"allowWrite":["."]}}`})
	w.flags.SRT = true
	r, err := w.load().Update("fd", []byte(`{"network":{"allowedDomains":["b.test"]},"filesystem":{"allowWrite":["/"]}}`))
	must(t, err)
	equal(t, hostList(r.Policy.Network.Allow)+" "+w.paths(r.Policy.Files.AllowWrite), "b.test project")
	equal(t, w.notices(r), "fd: filesystem.allowWrite: a change does not apply to the running command")

	r, err = r.Update("fd", []byte(`{"network":{"allowedDomains":["c.test"]},"filesystem":{"allowWrite":["."]}}`))
	must(t, err)
	must(t, state.AllowHost(w.dirs, "d.test"))
	r, err = r.Reload()
	must(t, err)
	equal(t, hostList(r.Policy.Network.Allow)+w.notices(r), "d.test c.test")

	_, err = r.Update("fd", []byte(`{"network":{"allowedDomains":["e.test"],"deniedResolvedAddresses":["10.0.0.0/8"]}}`))
	contains(t, fmt.Sprint(err), "network.deniedResolvedAddresses: cannot change")
}
