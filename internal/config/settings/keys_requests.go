package settings

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// requestKeys has the rules in two spellings: srt's six lists of "host/path",
// and Claude Code's three lists of domains with paths and an access.
func requestKeys() []key {
	many, when := oneOrMany(text()), optional("when", text())
	why := []field{when, optional("reason", text()), optional("yesLasts", oneOf("request", "session"))}
	entries := func(fields ...field) shape { return listOf(either(text(), object(fields...))) }

	grants := entries(required("path", many), when)
	restrictions := entries(append([]field{required("path", many), optional("unless", entries(optional("path", many), when))}, why...)...)
	domainGrants := entries(required("domain", many), optional("path", many), optional("access", oneOf("read")), when)
	domainRestrictions := entries(append([]field{
		required("domain", many), optional("path", many), optional("access", oneOf("write")), optional("yesCovers", many),
		optional("unless", entries(optional("domain", many), optional("path", many), when, optional("mutations", listOf(text())))),
	}, why...)...)

	list := func(name string, s shape, l requestList, doc string) key {
		k := key{name: "network." + name, shape: s, doc: doc, read: each(l.read)}
		if l.action == policy.RequestAllowed {
			k.topic = topicHosts
		}
		return k
	}
	const allow, ask, deny = policy.RequestAllowed, policy.RequestAsked, policy.RequestDenied
	return []key{
		list("allowRead", grants, requestList{action: allow}, "host/path entries where GET and HEAD may go. Other requests to those hosts need a yes."),
		list("allowWrite", grants, requestList{action: allow, write: true}, "host/path entries where any request may go."),
		list("askRead", restrictions, requestList{action: ask}, "host/path entries where any request needs a yes."),
		list("askWrite", restrictions, requestList{action: ask, write: true}, "host/path entries where all but reads needs a yes."),
		list("denyRead", restrictions, requestList{action: deny}, "host/path entries where any request is refused."),
		list("denyWrite", restrictions, requestList{action: deny, write: true}, "host/path entries where all but reads is refused."),
		list("allow", domainGrants, requestList{action: allow, write: true}, `allowWrite, or with access "read" allowRead, by domain and path.`),
		list("ask", domainRestrictions, requestList{action: ask}, `askRead, or with access "write" askWrite, by domain and path.`),
		list("deny", domainRestrictions, requestList{action: deny}, `denyRead, or with access "write" denyWrite, by domain and path.`),
	}
}

// requestList says how to read the entries of one list.
type requestList struct {
	action policy.Action
	write  bool // unless an entry has an access
}

func (l requestList) read(r *reader, n *jsonc.Node) error {
	places, err := l.places(r, n, nil)
	if err != nil {
		return err
	}
	rule := policy.RequestRule{
		Write: l.write, Reason: n.Get("reason").Value(), Source: r.source(n),
	}
	if access := n.Get("access"); access != nil {
		rule.Write = access.Text == "write"
	}
	if covers := n.Get("yesCovers"); covers != nil {
		r.warn(covers, "yesCovers is unsupported: a yes covers one URL")
	}
	for _, exception := range n.Get("unless").Each() {
		spared, err := l.places(r, exception, places)
		if err != nil {
			return err
		}
		rule.Unless = append(rule.Unless, spared...)
	}
	for _, rule.Place = range places {
		lasts := n.Get("yesLasts").Value()
		onceByDefault := lasts == "" && !rule.RestrictsAll()
		rule.Once = lasts == "request" || onceByDefault
		l.add(r, n, rule)
	}
	return nil
}

// places reads what an entry names, or else an exception to a rule on outer.
func (l requestList) places(r *reader, n *jsonc.Node, outer []policy.Place) (places []policy.Place, err error) {
	for _, name := range [...]string{"when", "mutations"} {
		if condition := n.Get(name); condition != nil {
			return nil, r.fail(condition, "%q is unsupported, so this rule cannot be enforced as written", name)
		}
	}
	texts, err := spellPlaces(r, n, outer)
	if err != nil {
		return nil, err
	}
	if len(texts) == 0 {
		return nil, r.fail(n, "an entry names no host or path")
	}
	for _, text := range texts {
		place, err := policy.ParsePlace(text, l.action != policy.RequestAllowed)
		if err != nil {
			return nil, r.fail(n, "%v", err)
		}
		if outer != nil && !slices.ContainsFunc(outer, func(p policy.Place) bool { return p.Host.Meets(place.Host) }) {
			r.warn(n, `the exception "`+place.String()+`" is on none of the rule's hosts; a path alone starts with a slash`)
		}
		place.Host.Source = r.source(n)
		places = append(places, place)
	}
	return places, nil
}

// spellPlaces gives each place of an entry as "host/path". In an exception, a path
// alone stands for that path on all the hosts of the rule.
func spellPlaces(r *reader, n *jsonc.Node, outer []policy.Place) (texts []string, err error) {
	paths, domains := n.Get("path").Each(), n.Get("domain").Each()
	if n.Kind == jsonc.String {
		paths = n.Each()
	}
	for _, domain := range domains {
		if n.Get("path") == nil {
			texts = append(texts, domain.Text)
		}
		for _, path := range paths {
			if !strings.HasPrefix(path.Text, "/") {
				return nil, r.fail(path, "the path %q must start with a slash", path.Text)
			}
			texts = append(texts, strings.TrimSuffix(strings.TrimSpace(domain.Text), "/")+path.Text)
		}
	}
	if n.Get("domain") != nil {
		return texts, nil
	}
	for _, path := range paths {
		if outer == nil || !strings.HasPrefix(path.Text, "/") {
			texts = append(texts, path.Text)
			continue
		}
		for _, place := range outer {
			texts = append(texts, place.Host.String()+path.Text)
		}
	}
	return texts, nil
}

func (l requestList) add(r *reader, n *jsonc.Node, rule policy.RequestRule) {
	shown, host := l.show(rule), rule.Place.Host
	_, fancy := policy.ParseHostRule(host.String())
	switch {
	case l.action == policy.RequestAllowed:
		r.loosen(n, shown, func(d *draft) {
			d.Network.Allow = append(d.Network.Allow, host)
			d.Inspect.Requests.Allow = append(d.Inspect.Requests.Allow, rule)
		})
	case l.action == policy.RequestAsked:
		r.tighten(n, shown, func(d *draft) { d.Inspect.Requests.Ask = append(d.Inspect.Requests.Ask, rule) })
	case rule.RestrictsAll() && rule.Unless == nil && fancy == nil:
		host.Reason = rule.Reason
		r.tighten(n, shown, func(d *draft) { d.Network.Deny = append(d.Network.Deny, host) })
	default:
		r.tighten(n, shown, func(d *draft) { d.Inspect.Requests.Deny = append(d.Inspect.Requests.Deny, rule) })
	}
}

func (l requestList) show(rule policy.RequestRule) string {
	shown := rule.Place.String()
	switch {
	case rule.Write == l.write:
	case rule.Write:
		shown += " (writes only)"
	default:
		shown += " (reads only)"
	}
	for i, place := range rule.Unless {
		if i == 0 {
			shown += " unless"
		}
		shown += " " + place.String()
	}
	return shown
}
