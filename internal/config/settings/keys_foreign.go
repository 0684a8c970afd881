package settings

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
)

// foreignKeys are those that describe how Claude Code or srt work inside.
func foreignKeys() []key {
	const unneeded = "Not needed: "
	return []key{
		idle("ripgrep", object(), unneeded+"deadbolt does not scan the project."),
		idle("mandatoryDenySearchDepth", integer(1, 10), unneeded+"deadbolt does not scan the project."),
		idle("socatPath", text(), unneeded+"deadbolt does not use socat."),
		idle("seccomp", object(), unneeded+"deadbolt has its own filter."),
		idle("javaAgentJarPath", text(), unneeded+"Java reaches approved hosts without an agent."),
		idle("allowPty", boolean(), unneeded+"commands may always make terminals of their own."),
		idle("windows", object(), unneeded+"deadbolt does not run on native Windows."),
		idle("network.default", oneOf("deny"), unneeded+"unlisted hosts are never allowed."),
		{
			name: "default", shape: oneOf("deny", "allow"), who: notProject, topic: topicFiles,
			doc: `srt's name for limits: "allow" is "network".`, read: readLimits,
		}, {
			name: "git.safeDirectories", shape: listOf(text()), grants: true,
			doc: "srt only: folders that git treats as safe.directory.", read: each(readSafeDirectory),
		}, {
			name: "enabledPlatforms", shape: listOf(oneOf("macos", "linux", "wsl", "windows")), who: managedOnly,
			doc: "Unsupported: the sandbox stays on, on every platform.", read: readPlatforms,
		}, {
			name: "network.trustGitOverSsh", shape: listOf(text()), grants: true,
			doc:  "Unsupported: SSH is judged by host and port, not by repository.",
			read: unsupported("SSH is judged by host and port, not by repository"),
		}, {
			name: "network.covers", shape: oneOf("commands", "everything"),
			doc: `Only "commands" is supported; "everything" stops the run.`,
			read: func(r *reader, n *jsonc.Node) error {
				if n.Text == "everything" {
					return refuse("deadbolt confines commands, not an agent's own tools")(r, n)
				}
				return nil
			},
		}, {
			name: "network.mitmProxy", shape: object(),
			doc:  "Unsupported, and stops the run: use httpProxyPort or parentProxy.",
			read: refuse("use network.httpProxyPort or network.parentProxy to send traffic through your own proxy"),
		},
	}
}

// idle is a key whose purpose deadbolt meets without it. Only `status` names it.
func idle(name string, s shape, doc string) key {
	return key{name: name, shape: s, grants: true, doc: doc, read: func(r *reader, n *jsonc.Node) error {
		r.ignore(n, "n"+doc[1:len(doc)-1])
		return nil
	}}
}

// unsupported is for a key without which the sandbox is no weaker.
func unsupported(effect string) readFunc {
	return func(r *reader, n *jsonc.Node) error {
		if !blank(n) {
			r.warn(n, "unsupported: "+effect)
			r.ignore(n, "unsupported: "+effect)
		}
		return nil
	}
}

// refuse is for a key that restricts in a way that deadbolt cannot enforce.
func refuse(why string) readFunc {
	return func(r *reader, n *jsonc.Node) error {
		if blank(n) {
			return nil
		}
		return r.fail(n, "unsupported, and ignoring it would drop a restriction: %s", why)
	}
}

func blank(n *jsonc.Node) bool {
	empty, off := n.Kind == jsonc.List && len(n.Items) == 0, n.Kind == jsonc.Bool && !n.True()
	return empty || off
}

func readPlatforms(r *reader, n *jsonc.Node) error {
	here := "linux"
	if onMacOS {
		here = "macos"
	}
	const effect = "unsupported: the sandbox stays on, on every platform"
	if !slices.ContainsFunc(n.Items, func(item *jsonc.Node) bool { return item.Text == here }) {
		r.warn(n, effect)
	}
	r.ignore(n, effect)
	return nil
}

func readSafeDirectory(r *reader, n *jsonc.Node) error {
	if !r.srt {
		return unsupported("only `deadbolt srt` reads it; set safe.directory in your git configuration")(r, n)
	}
	r.loosen(n, n.Text, func(d *draft) { d.safeDirectories = append(d.safeDirectories, n.Text) })
	return nil
}
