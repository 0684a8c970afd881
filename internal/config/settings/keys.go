package settings

import (
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// key is one setting.
type key struct {
	name   string // dotted, without "sandbox."
	shape  shape
	who    who
	topic  topic
	grants bool   // it holds nothing but grants, so that the sandbox is no weaker without it
	doc    string // one sentence for editors
	read   readFunc
}

type readFunc func(r *reader, n *jsonc.Node) error

// who says which scopes may use a key.
type who uint8

const (
	anyScope     who = iota // a project may loosen with it once trusted
	notProject              // a project may only tighten with it
	neverProject            // a project has no say
	managedOnly             // no other scope counts at all
)

// topic names the locks that can hold back a change which loosens.
type topic uint8

const (
	topicSandbox  topic = iota
	topicHosts          // makes a host reachable
	topicProxy          // takes connections away from deadbolt's proxy
	topicRead           // reopens a hidden path
	topicFiles          // lifts every rule about paths
	topicEnabled        // lets the gate run every command unconfined
	topicExcluded       // lets the gate run some commands unconfined
	topicPrompts        // spares a prompt
	topicRules          // a permission rule that spares a prompt
)

// The tables are built on demand, so that a run without settings pays nothing.
func sandboxKeys() []key {
	return slices.Concat(commandKeys(), engineKeys(), filesystemKeys(), undoKeys(), resourceKeys(), networkKeys(), inspectKeys(), foreignKeys())
}

func commandKeys() []key {
	return []key{{
		name: "enabled", shape: boolean(), topic: topicEnabled,
		doc:  "False puts the gate in the mode off: prompts only. `deadbolt run` always confines.",
		read: inverse(func(d *draft) *policy.Setting[bool] { return &d.off }, whenTrue),
	}, {
		name: "autoAllowBashIfSandboxed", shape: boolean(), topic: topicPrompts,
		doc:  "Sandboxed commands run unasked (the default). False gives the normal prompts.",
		read: inverse(func(d *draft) *policy.Setting[bool] { return &d.regular }, whenFalse),
	}, {
		name: "allowUnsandboxedCommands", shape: boolean(), who: notProject,
		doc:  "False refuses dangerouslyDisableSandbox, and running unconfined where no engine works.",
		read: inverse(func(d *draft) *policy.Setting[bool] { return &d.Commands.NoEscape }, whenFalse),
	}, {
		name: "failIfUnavailable", shape: boolean(),
		doc:  "Where no engine works, the gate fails instead of asking to run unconfined.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.Commands.FailIfUnavailable }, whenFalse),
	}, {
		name: "excludedCommands", shape: listOf(text()), topic: topicExcluded, grants: true,
		doc:  "Commands that the gate runs outside the sandbox, after the normal prompts.",
		read: grantEach(func(d *draft) *[]policy.Entry { return &d.Commands.Excluded }, nil),
	}, {
		name: "allowManagedExcludedCommandsOnly", shape: boolean(), who: managedOnly,
		doc:  "Only managed excludedCommands count.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.onlyManagedExcluded }, never),
	}, {
		name: "ignoreViolations", shape: mapOf(listOf(text())), grants: true,
		doc:  `For each command pattern ("*" for all), the paths and hosts, or parts of them, whose denials are not reported.`,
		read: readMuted,
	}, {
		name: "passEnv", shape: listOf(text()), grants: true,
		doc:  "Environment variables that reach the command although they look like credentials.",
		read: grantEach(func(d *draft) *[]policy.Entry { return &d.Env.Pass }, checkVariable),
	}, {
		name: "credentials.preset", shape: oneOf("standard", "none"), who: notProject,
		doc: `"none" leaves the well-known credential stores readable and their variables set.`,
		read: func(r *reader, n *jsonc.Node) error {
			if r.srt && n.Text == "standard" {
				return refuse("srt mode hides only what its settings list; use `deadbolt run` for the preset")(r, n)
			}
			set(r, n, n.Text == "none", func(d *draft) *policy.Setting[bool] { return &d.Credentials.NoPreset }, whenTrue)
			return nil
		},
	}}
}

func engineKeys() []key {
	return []key{{
		name: "engine", shape: oneOf("auto", "namespaces", "bubblewrap", "landlock", "seatbelt"), who: notProject,
		doc: "The engine that builds the sandbox.", read: readEngine,
	}, {
		name: "enableWeakerNestedSandbox", shape: boolean(),
		doc:  "Linux: use the landlock engine where namespaces are forbidden.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.Engine.AllowWeaker }, whenTrue),
	}, {
		name: "allowNestedUserNamespaces", shape: boolean(), who: notProject,
		doc:  "Linux: commands may make user namespaces, as browsers' own sandboxes do.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.Engine.NestedUserNamespaces }, whenTrue),
	}, {
		name: "bwrapPath", shape: text(), who: managedOnly,
		doc: "Linux: the absolute path of bwrap, for the bubblewrap engine.", read: readBwrapPath,
	}, {
		name: "devices", shape: listOf(text()), grants: true,
		doc:  "Devices under /dev that commands may use, such as /dev/kvm or /dev/nvidia*.",
		read: grantEach(func(d *draft) *[]policy.Entry { return &d.Engine.Devices }, checkDevice),
	}, {
		name: "enableWeakerNetworkIsolation", shape: boolean(),
		doc:  "macOS: commands may use trustd, which Go programs need to verify certificates.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.MacOS.Trustd }, whenTrue),
	}, {
		name: "allowAppleEvents", shape: boolean(), who: notProject,
		doc:  "macOS: commands may send Apple Events, and so start programs outside the sandbox.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.MacOS.AppleEvents }, whenTrue),
	}, {
		name: "allowSystemVIPC", shape: boolean(), who: notProject,
		doc:  "macOS: commands may use System V shared memory and semaphores, which PostgreSQL and LMDB need.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.MacOS.SystemVIPC }, whenTrue),
	}, {
		name: "allowNewRepositories", shape: boolean(), who: notProject,
		doc:  "macOS: commands may make git repositories.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.MacOS.NewRepositories }, whenTrue),
	}, {
		name: "limits", shape: oneOf("all", "network"), who: notProject, topic: topicFiles,
		doc: `macOS: "network" confines the network only.`, read: readLimits,
	}}
}

// flag reads a boolean into a field.
func flag(field func(*draft) *policy.Setting[bool], looser func(value, old bool) bool) readFunc {
	return func(r *reader, n *jsonc.Node) error {
		set(r, n, n.True(), field, looser)
		return nil
	}
}

// inverse reads a boolean whose default is true into a field that holds its opposite.
func inverse(field func(*draft) *policy.Setting[bool], looser func(value, old bool) bool) readFunc {
	return func(r *reader, n *jsonc.Node) error {
		set(r, n, !n.True(), field, looser)
		return nil
	}
}

// each reads a list one entry at a time.
func each(read readFunc) readFunc {
	return func(r *reader, n *jsonc.Node) error {
		for _, item := range n.Each() {
			err := read(r, item)
			if r.skipsFaultyGrants() {
				err = r.skip(item, err, "entry")
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// grantEach reads a list of strings that loosen. check, unless nil, returns an
// entry's clean form, or else what is wrong with it.
func grantEach(list func(*draft) *[]policy.Entry, check func(string) (clean, fault string)) readFunc {
	return each(func(r *reader, n *jsonc.Node) error {
		entry := policy.Entry{Value: typed(n.Text), Source: r.source(n)}
		if entry.Value == "" {
			return r.fail(n, "an entry is empty")
		}
		if check != nil {
			var fault string
			if entry.Value, fault = check(entry.Value); fault != "" {
				return r.fail(n, "%s", fault)
			}
		}
		r.loosen(n, entry.Value, func(d *draft) { *list(d) = append(*list(d), entry) })
		return nil
	})
}

func checkVariable(name string) (clean, fault string) {
	if before, _, assigns := strings.Cut(name, "="); assigns {
		return "", "give only the variable's name, " + before + ", and set its value in the environment"
	}
	if strings.ContainsAny(name, "$ \t\n\x00") {
		return "", `"` + name + `" is not the name of a variable`
	}
	return name, ""
}

func checkDevice(device string) (clean, fault string) {
	clean = path.Clean(device)
	if _, err := path.Match(clean, ""); err != nil || !strings.HasPrefix(clean, "/dev/") {
		return "", `"` + device + `" is not a path or pattern under /dev`
	}
	return clean, ""
}

func readEngine(r *reader, n *jsonc.Node) error {
	name := n.Text
	if name == "auto" {
		name = ""
	}
	set(r, n, name, func(d *draft) *policy.Setting[string] { return &d.Engine.Name }, whenChanged)
	return nil
}

func readBwrapPath(r *reader, n *jsonc.Node) error {
	if !path.IsAbs(n.Text) {
		return r.fail(n, "%q is not an absolute path", n.Text)
	}
	set(r, n, path.Clean(n.Text), func(d *draft) *policy.Setting[string] { return &d.Engine.BwrapPath }, whenChanged)
	return nil
}

func readLimits(r *reader, n *jsonc.Node) error {
	networkOnly := n.Text == "network" || n.Text == "allow"
	if networkOnly && !onMacOS {
		return unsupported("only macOS can confine the network alone, so files stay confined")(r, n)
	}
	set(r, n, networkOnly, func(d *draft) *policy.Setting[bool] { return &d.MacOS.NetworkOnly }, whenTrue)
	return nil
}

func readMuted(r *reader, n *jsonc.Node) error {
	for _, command := range n.Items {
		for _, item := range command.Items {
			target := strings.TrimSpace(item.Text)
			if target == "" {
				r.warn(item, "an empty entry would mute everything, and is ignored")
				continue
			}
			// Anything else is matched as it stands, against any part of a path or host.
			if strings.ContainsAny(target[:1], "/~$") || strings.HasPrefix(target, "./") {
				if path, err := r.ordinaryPath(item); err == nil {
					target = path
				}
			}
			r.loosen(item, command.Name+": "+target, func(d *draft) {
				if d.Muted == nil {
					d.Muted = map[string][]string{}
				}
				d.Muted[command.Name] = append(d.Muted[command.Name], target)
			})
		}
	}
	return nil
}
