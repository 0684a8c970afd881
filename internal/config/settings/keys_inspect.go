package settings

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// inspectKeys are the keys that look inside connections or stand in for secrets.
func inspectKeys() []key { return slices.Concat(terminationKeys(), requestKeys(), credentialKeys()) }

func terminationKeys() []key {
	return []key{{
		name: "network.tlsTerminate",
		shape: object(
			optional("caCertPath", text()), optional("caKeyPath", text()), optional("extraCaCertPaths", listOf(text())),
			optional("excludeDomains", listOf(text())), optional("onlyWhereNeeded", boolean()),
			optional("maxTunnels", integer(1, 65536)), optional("handshakeTimeoutMs", integer(100, 600000)),
		),
		doc: "Inspect HTTPS for the hosts that have request rules or get masked credentials. {} is enough.", read: readTermination,
	}, {
		name: "network.requireHostMatch", shape: boolean(),
		doc:  "With tlsTerminate, inspect every host, so that each request's Host header is checked.",
		read: flag(inspectAll, whenFalse),
	}, {
		name: "network.ambiguousRequestTarget", shape: oneOf("refuse", "asSpelled", "normalize"),
		doc: `Only "refuse" is supported.`,
		read: func(r *reader, n *jsonc.Node) error {
			if n.Text == "refuse" {
				return nil
			}
			return unsupported("a path that servers could read two ways is refused wherever request rules apply")(r, n)
		},
	}, {
		name: "network.refuseOpaqueTunnels", shape: boolean(),
		doc:  "Unsupported, and stops the run: a host with request rules always refuses them.",
		read: refuse("give the hosts request rules, which refuse what they cannot read"),
	}, {
		name: "network.stripResponseHeaders", shape: listOf(text()),
		doc: "Unsupported, and stops the run.", read: refuse("deadbolt takes only masked credentials out of responses"),
	},
		idle("network.allowPlaintextHeaderSet", boolean(), "Not needed: deadbolt has no callback that sets headers."),
	}
}

func inspectAll(d *draft) *policy.Setting[bool] { return &d.Inspect.AllHosts }

func readTermination(r *reader, n *jsonc.Node) error {
	on := policy.Setting[bool]{Value: true, Source: r.source(n)}
	r.tighten(n, "on", func(d *draft) { d.Inspect.Terminate = on })
	cert, key := n.Get("caCertPath"), n.Get("caKeyPath")
	if (cert == nil) != (key == nil) {
		return r.fail(n, "give both caCertPath and caKeyPath, or neither")
	}
	section := r.key.name
	for _, member := range n.Items {
		if member.Kind == jsonc.Null {
			continue
		}
		r.key.name = section + "." + member.Name
		var err error
		switch member.Name {
		case "caCertPath":
			err = readAuthority(r, cert, key)
		case "extraCaCertPaths":
			err = each(readExtraAuthority)(r, member)
		case "excludeDomains":
			err = each(readExclusion)(r, member)
		case "onlyWhereNeeded":
			err = inverse(inspectAll, whenFalse)(r, member)
		case "maxTunnels", "handshakeTimeoutMs":
			r.ignore(member, "the proxy has limits of its own")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readAuthority(r *reader, certNode, keyNode *jsonc.Node) error {
	cert, shown, err := r.certificateFile(certNode)
	if err != nil {
		return err
	}
	keyFile, err := r.ordinaryPath(keyNode)
	if err != nil {
		return err
	}
	hidden := policy.PathRule{Base: keyFile, Role: policy.RoleOwn, Final: true, Source: r.source(keyNode)}
	r.loosen(certNode, shown+" with the key "+r.granted(hidden), func(d *draft) {
		d.Inspect.CACert, d.Inspect.CAKey = cert, policy.Entry{Value: keyFile, Source: hidden.Source}
		d.Files.DenyRead = append(d.Files.DenyRead, hidden)
		d.protectCertificate(cert)
	}).scalar = true
	return nil
}

func readExtraAuthority(r *reader, n *jsonc.Node) error {
	cert, shown, err := r.certificateFile(n)
	if err == nil {
		r.loosen(n, shown, func(d *draft) {
			d.Inspect.ExtraCAs = append(d.Inspect.ExtraCAs, cert)
			d.protectCertificate(cert)
		})
	}
	return err
}

// protectCertificate keeps a command from choosing whom a later run trusts.
func (d *draft) protectCertificate(file policy.Entry) {
	d.Files.DenyWrite = append(d.Files.DenyWrite, policy.PathRule{Base: file.Value, Source: file.Source})
}

// certificateFile reads a path. A project is trusted for the file's content,
// which its next commit could change.
func (r *reader) certificateFile(n *jsonc.Node) (file policy.Entry, shown string, err error) {
	path, err := r.ordinaryPath(n)
	if shown = path; err == nil && r.scope == policy.ScopeProject {
		if data, err := readFile(path, false); err == nil {
			shown = fmt.Sprintf("%s (SHA-256 %x)", path, sha256.Sum256(data))
		}
	}
	return policy.Entry{Value: path, Source: r.source(n)}, shown, err
}

func readExclusion(r *reader, n *jsonc.Node) error {
	rule, err := r.hostRule(n)
	if err == nil {
		r.loosen(n, rule.String(), func(d *draft) { d.Inspect.Exclude = append(d.Inspect.Exclude, rule) })
	}
	return err
}
