//go:build darwin || linux

package macos

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/profile"
)

const engineName = "seatbelt"

const aboutSessions = "processes last, and use this Mac's ports; after a new grant, only deadbolt stop can end those that started before it"

// check refuses what no profile can give.
func (sys system) check(p *policy.Policy) error {
	if chosen := p.Engine.Name; chosen.Value != "" && chosen.Value != engineName {
		return &engine.UnavailableError{
			Cause: "macOS has no engine " + chosen.Value + " (" + chosen.Source.String() + ")",
			Fix:   "leave the engine unset",
		}
	}
	if _, err := os.Stat(sys.sandboxExec); err != nil {
		return &engine.UnavailableError{Cause: "this macOS lacks " + sys.sandboxExec, Fix: "run deadbolt in a Linux virtual machine"}
	}
	return nil
}

// describe really applies the policy's profile, to a program that does nothing.
func (sys system) describe(p *policy.Policy) (engine.Info, error) {
	if err := sys.check(p); err != nil {
		return engine.Info{}, err
	}
	const idle = "/usr/bin/true"
	text, err := compile(profile.Input{Policy: profile.Adapt(p), Tag: "deadbolt.probe", ProxyPort: 1, Self: idle})
	if err != nil {
		return engine.Info{}, err
	}
	var said bytes.Buffer
	probe := exec.Command(sys.sandboxExec, "-f", "/dev/fd/0", idle)
	probe.Dir, probe.Env, probe.Stdin, probe.Stderr = "/", []string{}, strings.NewReader(text), &said
	if err := probe.Run(); err != nil {
		if said.Len() == 0 {
			said.WriteString("sandbox-exec: " + err.Error())
		}
		return engine.Info{}, applyError(said.String(), engine.Exit{})
	}
	return engine.Info{Name: engineName, Weaker: weaker(p), Abilities: policy.Seatbelt(), Resources: engine.ByPolling, Sessions: aboutSessions}, nil
}

func weaker(p *policy.Policy) []string {
	patterns := slices.ContainsFunc(slices.Concat(p.Files.DenyRead, p.Files.DenyWrite), func(r policy.PathRule) bool {
		return r.Glob != "" && r.Role == policy.RoleListed
	})
	var lines []string
	for _, limit := range []struct {
		applies bool
		text    string
	}{
		{true, "All: this engine was written from public sources and has not been run on a Mac; `deadbolt doctor` tests it on yours"},
		{true, "Reads: the size and times of a hidden file can be seen, and a file that Linux would mask is hidden"},
		{true, "Environment: the variables of your other processes, withheld ones included, may be readable through sysctl"},
		{true, "Host: POSIX semaphores and shared memory are shared with the host"},
		{true, "Protected names: a nested repository is known only by the name .git, and can be moved in from the temp folder"},
		{true, "Afterwards: processes survive if the watcher is killed together with deadbolt, or if they fork faster than it finds them"},
		{true, "Denials: they come from the system log, which only administrators may read and which drops entries under load"},
		{p.Inspects(), "Network: programs that can only ask macOS to verify certificates ignore SSL_CERT_FILE, and fail on inspected hosts"},
		{patterns, "Patterns: a file escapes a denying pattern when its folder is moved to where the pattern does not reach"},
		{p.Engine.PrivateTmp.Value, "Writes: /tmp cannot be made private, so it stays read-only"},
		{p.Network.LocalBinding.Value, "Host: allowLocalBinding opens every port of this Mac, and lets the command listen on every address"},
		{p.Network.AllUnixSockets.Value, "Host: allowAllUnixSockets opens every socket of this Mac, and Docker's is a way out"},
		{len(p.Engine.Devices) > 0, "Host: commands talk to the drivers of the listed devices"},
		{p.MacOS.Trustd.Value, "Network: enableWeakerNetworkIsolation lets trustd fetch URLs outside the proxy"},
		{p.MacOS.SystemVIPC.Value, "Host: allowSystemVIPC shares System V memory and semaphores with your other programs"},
		{p.MacOS.AppleEvents.Value, "All: allowAppleEvents lets the command start applications outside the sandbox"},
		{len(p.MacOS.MachLookup) > 0, "Host: the services in allowMachLookup act outside the sandbox"},
		{p.MacOS.NewRepositories.Value, "Protected names: allowNewRepositories leaves the hooks and config of new and nested repositories writable"},
		{p.MacOS.NetworkOnly.Value, "Writes: with limits \"network\", all is writable that is not denied, hidden or protected"},
	} {
		if limit.applies {
			lines = append(lines, limit.text)
		}
	}
	return append(lines, p.Network.WaysOut()...)
}
