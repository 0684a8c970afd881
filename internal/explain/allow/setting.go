package allow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// setting is a key that can be remembered. These are the ones that denials name;
// the others belong in a settings file.
type setting struct {
	key   string
	takes string // what its list holds; empty for one that is only turned on
	cost  string
}

var rememberable = [...]setting{
	{"passEnv", "variable", "commands can now read what you allowed, and send it to any approved host"},
	{"filesystem.privateTmp", "", "/tmp is now the project's own temp folder, and commands no longer see the host's"},
	{"network.allowLocalBinding", "", "every program and user of this machine can now reach the servers that commands start"},
	{"allowNestedUserNamespaces", "", "commands can now reach the parts of the kernel that need a user namespace, where many of its security flaws have been"},
	{"devices", "device", ""},
	{"excludedCommands", "command", "under an agent or `deadbolt gate` that command now runs outside the sandbox, after the normal prompts"},
	{"enableWeakerNestedSandbox", "", "where namespaces are forbidden, the weaker landlock engine is now used; deadbolt status says what it lacks"},
	{"credentials.allowPlaintextInject", "", "masked credentials can now cross the network unencrypted"},
	{"network.tlsTerminate.extraCaCertPaths", "file", "that authority can now vouch for any inspected host"},
	{"network.tlsTerminate.excludeDomains", "host", ""},
	{"network.allowRead", "host/path", ""},
	{"network.allowWrite", "host/path", "commands can now upload there whatever they can read"},
	{"network.allowMachLookup", "service", ""},
	{"enableWeakerNetworkIsolation", "", "trustd fetches the URLs in a certificate outside the proxy, which can carry data out"},
	{"allowAppleEvents", "", "commands can now start applications outside the sandbox"},
	{"allowSystemVIPC", "", "commands can now use the System V shared memory and semaphores of your other programs"},
	{"allowNewRepositories", "", "the hooks and config of new and nested repositories are now writable"},
}

// Settings returns the keys that may follow `deadbolt allow setting`.
func Settings() (keys []string) {
	for _, s := range rememberable {
		keys = append(keys, s.key)
	}
	return keys
}

func findSetting(key string) setting {
	if i := slices.Index(Settings(), key); i >= 0 {
		return rememberable[i]
	}
	return setting{}
}

// setting reads the values for key, which the user called name.
func (p Parser) setting(name, key string, values []string) (grants []Grant, err error) {
	s := findSetting(key)
	switch {
	case s.key == "":
		return nil, fmt.Errorf("%q goes in a settings file; the settings that can be remembered are %s", name, strings.Join(Settings(), ", "))
	case s.takes == "" && len(values) > 0:
		return nil, fmt.Errorf("nothing goes after %s", name)
	case s.takes == "":
		return []Grant{{Kind: report.GrantSetting, Key: key}}, nil
	case len(values) == 0:
		return nil, fmt.Errorf("name a %s after %s", s.takes, name)
	}
	for _, value := range values {
		if value = strings.TrimSpace(value); value == "" {
			return nil, fmt.Errorf("the %s after %s is empty", s.takes, name)
		}
		if s.takes == "file" || s.takes == "device" {
			value = p.absolute(value)
		}
		setMember(&grants, Grant{Kind: report.GrantSetting, Key: key, Target: value}, true)
	}
	return grants, nil
}

// ruleIn returns the last rule with that status that says what g does.
func (g Grant) ruleIn(loaded *settings.Result, status settings.Status) *settings.Rule {
	value := "true"
	if g.Target != "" {
		value = report.Escape(g.Target)
	}
	for _, rule := range slices.Backward(loaded.Rules) {
		if rule.Source.Key == g.Key && rule.Value == value && rule.Status == status {
			return &rule
		}
	}
	return nil
}

func (g Grant) settingObstacle(after *settings.Result, a *explain.Explainer) string {
	if g.ruleIn(after, settings.Applied) == nil {
		for _, status := range [...]settings.Status{settings.Ignored, settings.Overridden} {
			if rule := g.ruleIn(after, status); rule != nil && rule.Source.Scope == policy.ScopeRemembered {
				return string(status) + ", " + rule.Note
			}
		}
	}
	switch g.typed().Grant {
	case report.GrantEnv:
		if answer := a.Variable(g.Target); answer.Decision != explain.Allowed {
			return fmt.Sprintf("%s (%s)", answer.Rule, answer.Source)
		}
	case report.GrantTmp, report.GrantNamespaces:
		if engine := a.Engine(); engine != "namespaces" && engine != "bubblewrap" {
			return "it needs Linux's namespaces, which the sandbox does not have here; see deadbolt status"
		}
	}
	return ""
}
