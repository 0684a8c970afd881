package settings

import (
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/registry"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func networkKeys() []key {
	return []key{{
		name: "network.allowedDomains", shape: listOf(text()), topic: topicHosts, grants: true,
		doc: "Hosts that commands may reach: host, *.host or an address, with an optional :port; or @npm, @go, @pip or @cargo.", read: each(orRegistry(allowHost)),
	}, {
		name: "network.deniedDomains", shape: listOf(text()),
		doc: "Hosts that are refused, whatever allows them.", read: each(orRegistry(denyHost)),
	}, {
		name: "network.deniedDomainReasons", shape: mapOf(text()),
		doc: "For an entry of deniedDomains, the words that its denial shows.", read: readReasons,
	}, {
		name: "network.deniedResolvedAddresses", shape: listOf(text()),
		doc: "Addresses and CIDR ranges that no allowed name may resolve to.", read: each(denyAddress),
	}, {
		name: "network.strictAllowlist", shape: boolean(), who: notProject,
		doc:  "An unlisted host is refused without asking, and a project's hosts do not count.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.Network.Strict }, whenFalse),
	}, {
		name: "network.allowManagedDomainsOnly", shape: boolean(), who: managedOnly,
		doc:  "Only managed settings can allow a host.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.onlyManagedHosts }, never),
	}, {
		name: "network.allowLocalBinding", shape: boolean(),
		doc:  "A port that a command listens on appears on the host's loopback.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.Network.LocalBinding }, whenTrue),
	}, {
		name: "network.allowLocalPorts", shape: listOf(port()), topic: topicHosts, grants: true,
		doc: "Ports on the host's loopback that commands may connect to.",
		read: each(func(r *reader, n *jsonc.Node) error {
			return allowHost(r, &jsonc.Node{Line: n.Line, Text: "localhost:" + strconv.Itoa(number(n))})
		}),
	}, {
		name: "network.allowUnixSockets", shape: listOf(text()), grants: true,
		doc: "The host's Unix sockets that commands may use: ordinary paths, or @name for an abstract one.", read: each(allowSocket),
	}, {
		name: "network.allowAllUnixSockets", shape: boolean(),
		doc:  "Commands may use every Unix socket of the host, some of which are ways out.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.Network.AllUnixSockets }, whenTrue),
	}, {
		name: "network.allowMachLookup", shape: listOf(text()), grants: true,
		doc:  "macOS: Mach services that commands may look up; a final * matches any ending.",
		read: grantEach(func(d *draft) *[]policy.Entry { return &d.MacOS.MachLookup }, checkService),
	}, {
		name: "network.httpProxyPort", shape: port(), topic: topicProxy,
		doc:  "The loopback port of your own HTTP proxy.",
		read: proxyPort(func(d *draft) *policy.Setting[uint16] { return &d.Network.HTTPProxyPort }),
	}, {
		name: "network.socksProxyPort", shape: port(), topic: topicProxy,
		doc:  "The loopback port of your own SOCKS5 proxy.",
		read: proxyPort(func(d *draft) *policy.Setting[uint16] { return &d.Network.SOCKSProxyPort }),
	}, {
		name: "network.parentProxy", who: notProject,
		shape: object(optional("http", text()), optional("https", text()), optional("noProxy", text())),
		doc:   "A company proxy, in place of HTTP_PROXY, HTTPS_PROXY and NO_PROXY.", read: readParentProxy,
	}}
}

// hostRule reads an entry of a host list.
func (r *reader) hostRule(n *jsonc.Node) (policy.HostRule, error) {
	return r.hostRuleBy(policy.ParseHostRule, n)
}

func (r *reader) hostRuleBy(parse func(string) (policy.HostRule, error), n *jsonc.Node) (policy.HostRule, error) {
	rule, err := parse(typed(n.Text))
	if err != nil {
		return rule, r.fail(n, "%v", err)
	}
	rule.Source = r.source(n)
	return rule, nil
}

// orRegistry reads "@npm" and the like as the hosts that the user's tool is set to use.
func orRegistry(read readFunc) readFunc {
	return func(r *reader, n *jsonc.Node) error {
		name := typed(n.Text)
		if !strings.HasPrefix(name, "@") {
			return read(r, n)
		}
		sources, err := registry.Lookup(name, r.dirs)
		if errors.Is(err, registry.ErrUnknown) {
			return r.fail(n, "%v", err)
		} else if err != nil {
			r.ignore(n, err.Error()) // the same file serves people whose tools are set otherwise
		}
		for _, source := range sources {
			if err := read(r, &jsonc.Node{Line: n.Line, Text: source.Rule.String()}); err != nil {
				return err
			}
		}
		return nil
	}
}

func allowHost(r *reader, n *jsonc.Node) error {
	rule, err := r.hostRule(n)
	if err == nil {
		c := r.loosen(n, rule.String(), func(d *draft) { d.Network.Allow = append(d.Network.Allow, rule) })
		c.topic, c.host = topicHosts, &rule
	}
	return err
}

func denyHost(r *reader, n *jsonc.Node) error {
	rule, err := r.hostRuleBy(policy.ParseDenyRule, n)
	if err == nil {
		r.tighten(n, rule.String(), func(d *draft) { d.Network.Deny = append(d.Network.Deny, rule) })
	}
	return err
}

func readReasons(r *reader, n *jsonc.Node) error {
	for _, member := range n.Items {
		rule, err := r.hostRuleBy(policy.ParseDenyRule, &jsonc.Node{Line: member.Line, Text: member.Name})
		if err != nil {
			return err
		}
		if member.Kind == jsonc.Null {
			continue
		}
		id := reasonID{rule.String(), r.scope == policy.ScopeProject}
		r.tighten(member, id.host+": "+member.Text, func(d *draft) { d.reasons[id] = member.Text })
	}
	return nil
}

func denyAddress(r *reader, n *jsonc.Node) error {
	entry := policy.Entry{Value: strings.TrimSpace(n.Text), Source: r.source(n)}
	if _, err := netip.ParsePrefix(entry.Value); err != nil {
		if addr, err := netip.ParseAddr(entry.Value); err != nil || addr.Zone() != "" {
			return r.fail(n, "%q is not an address or a CIDR range", n.Text)
		}
	}
	r.tighten(n, entry.Value, func(d *draft) { d.Network.DeniedAddresses = append(d.Network.DeniedAddresses, entry) })
	return nil
}

func allowSocket(r *reader, n *jsonc.Node) error {
	name := strings.TrimSpace(n.Text)
	rules := []policy.PathRule{{Base: name, Source: r.source(n)}}
	if !strings.HasPrefix(name, "@") {
		var err error
		if rules, err = r.pathRules(n, ordinary); err != nil {
			return err
		}
	}
	for _, rule := range rules {
		r.addSocket(n, rule)
	}
	return nil
}

func (r *reader) addSocket(n *jsonc.Node, rule policy.PathRule) {
	r.loosen(n, r.granted(rule), func(d *draft) { d.Network.UnixSockets = append(d.Network.UnixSockets, rule) }).path = &rule
}

func checkService(name string) (clean, fault string) {
	if strings.Contains(strings.TrimSuffix(name, "*"), "*") {
		return "", `"` + name + `": a * may stand only at the end`
	}
	return name, ""
}

func proxyPort(field func(*draft) *policy.Setting[uint16]) readFunc {
	return func(r *reader, n *jsonc.Node) error {
		set(r, n, uint16(number(n)), field, whenChanged)
		return nil
	}
}

func readParentProxy(r *reader, n *jsonc.Node) error {
	parent := policy.ParentProxy{
		HTTP: strings.TrimSpace(n.Get("http").Value()), HTTPS: strings.TrimSpace(n.Get("https").Value()),
		NoProxy: n.Get("noProxy").Value(), Source: r.source(n),
	}
	var shown []string
	for _, proxy := range [...][2]string{{"http", parent.HTTP}, {"https", parent.HTTPS}} {
		name, address := proxy[0], proxy[1]
		if address == "" {
			continue
		}
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		// Neither the error nor the listing repeats the text: it may hold a password.
		u, err := url.Parse(address)
		if err != nil || u.Hostname() == "" {
			return r.fail(n.Get(name), "%q is not a URL such as http://proxy.example.com:3128", name)
		}
		shown = append(shown, name+" via "+u.Host)
	}
	r.loosen(n, strings.Join(shown, ", "), func(d *draft) { d.Network.ParentProxy = parent }).scalar = true
	return nil
}
