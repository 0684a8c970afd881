package profile

import (
	"path"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

func writeProcesses(w *sbpl.Writer, mac policy.MacOS) {
	w.Comment("Processes")
	w.AllowAll("process-exec process-fork")
	// The default denial leaves process-info open.
	w.DenyAll("process-info*")
	w.Allow("process-info* signal mach-priv-task-port", sbpl.Form("target same-sandbox"))
	// This only asks whether a process lives. PostgreSQL takes a refusal to mean that
	// its lock file is stale, and would start a second time on the same data.
	w.Allow("signal", sbpl.Form("signal-number 0"))
	// Python's multiprocessing, OpenMP and PostgreSQL need these.
	w.AllowAll("ipc-posix-sem ipc-posix-shm")
	if mac.SystemVIPC.Value {
		w.AllowAll("ipc-sysv-sem ipc-sysv-shm")
	}

	w.Comment("Facts about the machine, but not the list of its processes")
	w.Allow("sysctl-read", sbpl.Each("sysctl-name-prefix",
		"hw.", "machdep.cpu.", "kern.os", "kern.proc.pid.", "kern.proc.pgrp.", "net.routetable.", "sysctl.")...)
	w.Allow("sysctl-read", sbpl.Each("sysctl-name",
		"kern.argmax", "kern.bootargs", "kern.boottime", "kern.hostname", "kern.hv_vmm_present",
		"kern.iossupportversion", "kern.ipc.somaxconn", "kern.maxfiles", "kern.maxfilesperproc", "kern.maxproc",
		"kern.ngroups", "kern.secure_kernel", "kern.sysv.semmns", "kern.tcsm_available", "kern.tcsm_enable",
		"kern.usrstack64", "kern.version", "kern.willshutdown", "machdep.ptrauth_enabled",
		"security.mac.lockdown_mode_state", "vm.loadavg")...)
	// The JVM and V8 ask these two questions by writing.
	w.Allow("sysctl-write", sbpl.Each("sysctl-name", "kern.grade_cputype", "kern.tcsm_enable")...)
	w.Allow("iokit-open", sbpl.Match("iokit-registry-entry-class", "RootDomainUserClient"))
}

// writeServices leaves out the keychain, the pasteboard, Launch Services and
// the preferences daemon: each acts outside the sandbox for whoever asks.
func writeServices(w *sbpl.Writer, mac policy.MacOS) {
	w.Comment("Mach services")
	services := sbpl.Each("global-name",
		"com.apple.system.opendirectoryd.libinfo",    // getpwuid
		"com.apple.system.opendirectoryd.membership", // groups
		"com.apple.system.notification_center",       // libc's caches and time zone
		"com.apple.bsd.dirhelper",                    // confstr's temporary folder
		"com.apple.logd",                             // os_log
		"com.apple.PowerManagement.control",          // build tools that keep the Mac awake
		// Older versions of uv and other Rust programs panic without it. Only root can
		// change the network's settings there.
		"com.apple.SystemConfiguration.configd",
	)
	if mac.Trustd.Value {
		services = append(services, sbpl.Each("global-name", "com.apple.trustd.agent", "com.apple.TrustEvaluationAgent")...)
	}
	if mac.AppleEvents.Value {
		w.AllowAll("appleevent-send lsopen")
		services = append(services, sbpl.Each("global-name",
			"com.apple.coreservices.appleevents", "com.apple.coreservices.launchservicesd", "com.apple.lsd.mapdb",
			"com.apple.CoreServices.coreservicesd", "com.apple.coreservices.quarantine-resolver")...)
	}
	// The default denial leaves the XPC services of frameworks open.
	w.Deny("mach-lookup", sbpl.Match("xpc-service-name-prefix", ""))
	for _, entry := range mac.MachLookup {
		suffix := ""
		name, isPrefix := strings.CutSuffix(entry.Value, "*")
		if isPrefix {
			suffix = "-prefix"
		}
		services = append(services, sbpl.Match("global-name"+suffix, name), sbpl.Match("xpc-service-name"+suffix, name))
	}
	w.Allow("mach-lookup", services...)
}

// writeDevices follows the file rules, so that no grant opens /dev: it holds
// the user's other terminals, the disks and the packet filters.
func writeDevices(w *sbpl.Writer, in Input) error {
	w.Comment("Devices")
	w.Deny("file-read* file-write*", sbpl.Match("regex", "^/dev/"))
	terminal := sbpl.Match("regex", "^/dev/ttys[0-9]+$")
	devices := append(
		sbpl.Each("literal", "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx",
			"/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/dtracehelper", "/dev/autofs_nowait"),
		sbpl.Match("subpath", "/dev/fd"),
		// The kernel gives this extension to the sandbox that opened the pty.
		sbpl.All(terminal, sbpl.Match("extension", "com.apple.sandbox.pty")),
	)
	devices = append(devices, sbpl.Each("literal", in.Terminals...)...)
	for _, entry := range in.Policy.Engine.Devices {
		rule := policy.PathRule{Base: "/dev", Glob: strings.TrimPrefix(path.Clean(entry.Value), "/dev/"), Source: entry.Source}
		listed, err := parseRules([]policy.PathRule{rule})
		if err != nil {
			return err
		}
		devices = append(devices, filtersOf(listed, narrow)...)
	}
	w.Allow("file-read* file-write* file-ioctl", devices...)
	w.AllowAll("pseudo-tty")
	// /dev/tty is checked under its real name. This needs an open descriptor.
	w.Allow("file-ioctl", terminal)
	// So is /dev/stderr, where that is a file.
	w.Allow("file-write-data", sbpl.Each("literal", in.Outputs...)...)
	return nil
}
