package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
)

func credentialKeys() []key {
	entries := func(id string) shape {
		return listOf(object(
			required(id, text()), required("mode", oneOf("deny", "mask")),
			optional("injectHosts", listOf(text())), optional("injectInto", listOf(oneOf("headers", "url", "body"))),
			optional("extract", text()), optional("onExtractNoMatch", oneOf("error", "deny", "warn")), optional("maskDuplicates", boolean()),
			optional("decode", oneOf("jwt")), optional("maskClaims", listOf(text())),
		))
	}
	unsignable := oneOf("deny", "passthrough")
	return []key{{
		name: "credentials.envVars", shape: entries("name"),
		doc: "Variables that are withheld, or masked: the command gets a stand-in, and injectHosts the real value.", read: each(readVariable),
	}, {
		name: "credentials.files", shape: entries("path"), topic: topicRead,
		doc: "Files that are hidden, or masked: the command reads a stand-in, and injectHosts get the real value.", read: each(readCredentialFile),
	}, {
		name: "credentials.allowPlaintextInject", shape: boolean(), who: notProject,
		doc:  "Real values are also put into requests that are not encrypted.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.Credentials.Plaintext }, whenTrue),
	}, {
		name: "credentials.awsPairs", who: notProject,
		shape: listOf(object(required("accessKeyIdVar", text()), required("secretAccessKeyVar", text()), optional("sessionTokenVar", text()))),
		doc:   "Masked variables with unusual names that make up one AWS key.", read: each(readAWSPair),
	}, {
		name: "credentials.sigv4", who: notProject,
		shape: object(optional("streaming", unsignable), optional("presigned", unsignable), optional("sigv4a", unsignable)),
		doc:   `"passthrough" forwards AWS requests of a kind that cannot be signed again, as they are.`, read: readSigV4,
	}}
}

func readSigV4(r *reader, n *jsonc.Node) error {
	section := r.key.name
	read := func(name string, field func(*draft) *policy.Setting[bool]) {
		if member := n.Get(name); member != nil {
			r.key.name = section + "." + name
			set(r, member, member.Text == "passthrough", field, whenTrue)
		}
	}
	read("streaming", func(d *draft) *policy.Setting[bool] { return &d.Credentials.SigV4.Streaming })
	read("presigned", func(d *draft) *policy.Setting[bool] { return &d.Credentials.SigV4.Presigned })
	read("sigv4a", func(d *draft) *policy.Setting[bool] { return &d.Credentials.SigV4.Asymmetric })
	return nil
}

// A mask is two changes: a denial of the real value, which needs no trust, and
// the grant of a stand-in.

func readVariable(r *reader, n *jsonc.Node) error {
	name, fault := checkVariable(strings.TrimSpace(n.Get("name").Text))
	if name == "" && fault == "" {
		fault = "the name is empty"
	}
	if fault != "" {
		return r.fail(n, "%s", fault)
	}
	withheld := policy.Entry{Value: name, Source: r.source(n)}
	r.tighten(n, name+": real value withheld", func(d *draft) { d.Env.Withhold = append(d.Env.Withhold, withheld) })
	if n.Get("mode").Text == "deny" {
		return nil
	}
	if strings.ContainsAny(name, `*?[\`) {
		return r.fail(n, "%q: a mask names one variable", name)
	}
	m, err := r.mask(n)
	if m.Name = name; err == nil {
		r.loosen(n, showMask(name, m), func(d *draft) { d.Credentials.Variables = append(d.Credentials.Variables, m) })
	}
	return err
}

func readCredentialFile(r *reader, n *jsonc.Node) error {
	masked := n.Get("mode").Text == "mask"
	rules, err := r.pathRules(n.Get("path"), r.spelling(denyRead))
	if err != nil {
		return err
	}
	if !masked {
		r.addPaths(n, sealRead, rules)
		return nil
	}
	if rules = slices.DeleteFunc(rules, func(p policy.PathRule) bool { return p.Glob != "" }); len(rules) == 0 {
		return r.fail(n, "%q: a mask names one file", n.Get("path").Text)
	}
	for _, rule := range rules {
		m, err := r.mask(n)
		if err != nil {
			return err
		}
		rule.Final, rule.Source, m.Name = true, m.Source, rule.Base
		r.tighten(n, rule.Base+": real content hidden", func(d *draft) { d.Files.DenyRead = append(d.Files.DenyRead, rule) })
		r.loosen(n, showMask(r.granted(rule), m), func(d *draft) { d.Credentials.Files = append(d.Credentials.Files, m) })
	}
	return nil
}

// mask reads all of an entry but its name.
func (r *reader) mask(n *jsonc.Node) (policy.Mask, error) {
	m := policy.Mask{
		Extract: n.Get("extract").Value(), JWT: n.Get("decode") != nil, Duplicates: n.Get("maskDuplicates").True(),
		Into: policy.PartHeaders, Source: r.source(n),
	}
	for _, name := range [...]string{"injectHosts", "injectInto", "maskClaims"} {
		if list := n.Get(name); list != nil && len(list.Items) == 0 {
			return m, r.fail(list, "%s is empty: fill it or leave it out", name)
		}
	}
	if extract := n.Get("extract"); extract != nil {
		if _, err := mask.Compile(m.Extract); err != nil {
			return m, r.fail(extract, "extract: %v", err)
		}
	}
	for _, claim := range n.Get("maskClaims").Each() {
		if !m.JWT {
			return m, r.fail(claim, `maskClaims needs "decode": "jwt"`)
		}
		m.Claims = append(m.Claims, claim.Text)
	}
	for _, host := range n.Get("injectHosts").Each() {
		rule, err := r.hostRule(host)
		if err != nil {
			return m, err
		}
		if rule.Pattern == "*" {
			return m, r.fail(host, `injectHosts cannot be "*": any server could then be sent the secret`)
		}
		m.Hosts = append(m.Hosts, rule)
	}
	if into := n.Get("injectInto"); into != nil {
		m.Into = 0
		for _, part := range into.Items {
			m.Into |= 1 << slices.Index(partNames(), part.Text)
		}
	} else if r.srt {
		m.Into |= policy.PartBody
	}
	switch n.Get("onExtractNoMatch").Value() {
	case "deny":
		m.NoMatch = policy.NoMatchDeny
	case "warn":
		m.NoMatch = policy.NoMatchWarn
	}
	return m, nil
}

// partNames follows the bits of policy.Parts.
func partNames() []string { return []string{"headers", "url", "body"} }

// showMask names every field that decides what is shown inside or sent out.
func showMask(name string, m policy.Mask) string {
	var parts []string
	for i, part := range partNames() {
		if m.Into&(1<<i) != 0 {
			parts = append(parts, part)
		}
	}
	hosts := "the hosts of allowedDomains"
	if m.Hosts != nil {
		hosts = fmt.Sprint(m.Hosts)
		hosts = hosts[1 : len(hosts)-1]
	}
	shown := name + ": masked, and sent in " + strings.Join(parts, ", ") + " to " + hosts
	if m.Extract != "" {
		shown += fmt.Sprintf("; all but %#q is readable", m.Extract)
	}
	if m.Claims != nil {
		shown += fmt.Sprintf("; all but the claims %q is readable", m.Claims)
	} else if m.JWT {
		shown += "; all but JSON Web Tokens is readable"
	}
	if m.Duplicates {
		shown += "; copies are masked too"
	}
	if m.NoMatch == policy.NoMatchWarn {
		shown += "; readable as it is if no secret is found"
	}
	return shown
}

func readAWSPair(r *reader, n *jsonc.Node) error {
	pair := policy.AWSPair{
		KeyID: n.Get("accessKeyIdVar").Text, Secret: n.Get("secretAccessKeyVar").Text, Token: n.Get("sessionTokenVar").Value(), Source: r.source(n),
	}
	if pair.KeyID == "" || pair.Secret == "" || pair.KeyID == pair.Secret || pair.Token == pair.KeyID || pair.Token == pair.Secret {
		return r.fail(n, "each part of the key needs a variable of its own")
	}
	r.loosen(n, strings.TrimSpace(pair.KeyID+" "+pair.Secret+" "+pair.Token), func(d *draft) {
		d.Credentials.AWSPairs = append(d.Credentials.AWSPairs, pair)
	})
	return nil
}
