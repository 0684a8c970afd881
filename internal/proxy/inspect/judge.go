package inspect

import (
	"context"
	"crypto/sha256"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/sniff"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// refusal is a denial that is also the answer to a request.
type refusal struct {
	report.Denial
	status int
}

func (r *refusal) Error() string { return r.Rule }

func (x *exchange) refuse(status int, why string) *refusal {
	return &refusal{report.Denial{Kind: report.KindRequest, Cause: report.CauseUnsupported, Target: shorten(x.describe()), Rule: shorten(why)}, status}
}

// describe names the request without its query, where secrets often travel.
func (x *exchange) describe() string {
	target := x.target
	if target.Port == defaultPort(x.scheme) {
		target.Port = 0
	}
	return x.concealer.Replace(x.request.Method + " " + x.scheme + "://" + target.String() + x.request.URL.EscapedPath())
}

func shorten(text string) string {
	const longest = 512
	if len(text) > longest {
		return text[:longest] + "…"
	}
	return text
}

func defaultPort(scheme string) uint16 {
	if scheme == "https" {
		return 443
	}
	return 80
}

// judge returns why the request may not go on, if it may not.
func (x *exchange) judge() *refusal {
	if r := x.judgeForm(); r != nil {
		return r
	}
	write := isWrite(x.request)
	v := x.rules.Decide(write, x.path())
	var r *refusal
	switch v.Action {
	case policy.RequestAllowed:
		return nil
	case policy.RequestAmbiguous:
		r = x.refuse(http.StatusBadRequest, "servers could read this path in more than one way")
	case policy.RequestDenied:
		r = x.refuse(http.StatusForbidden, explain(v.Rule))
		r.Remedy = report.Advise("add " + strconv.Quote(x.place()) + ` to that rule's "unless"`)
	case policy.RequestAsked:
		if x.approved(v.Rule) {
			return nil
		}
		r = x.refuse(http.StatusForbidden, "not approved, as required by "+explain(v.Rule))
		r.Remedy = report.Advise("answer yes on a terminal, or add " + strconv.Quote(x.place()) + ` to that rule's "unless"`)
	case policy.RequestUnlisted:
		r = x.refuse(http.StatusForbidden, "goes beyond "+explain(v.Rule))
		if x.approvedFor("it "+r.Rule, true) {
			return nil
		}
		if r.Remedy = report.Set("network.allowRead", x.place()); write {
			r.Remedy = report.Set("network.allowWrite", x.place())
		}
	}
	if v.Rule != nil {
		r.Cause, r.Source = report.CauseRule, v.Rule.Source.String()
	}
	return r
}

// judgeForm refuses a request that would end up somewhere else than it seems to.
func (x *exchange) judgeForm() *refusal {
	r := x.request
	name, port, err := net.SplitHostPort(r.Host)
	if err != nil {
		name, port = r.Host, ""
	}
	switch {
	case !x.isNamed(name) || port != "" && port != strconv.Itoa(int(x.target.Port)):
		return x.refuse(http.StatusMisdirectedRequest, "its Host header names another host, "+strconv.Quote(r.Host))
	case r.Method == http.MethodConnect || r.URL.Opaque != "" || !strings.HasPrefix(x.path(), "/"):
		return x.refuse(http.StatusBadRequest, "it does not name a path")
	case x.entrusted && (strings.EqualFold(r.Method, http.MethodTrace) || strings.EqualFold(r.Method, "TRACK")):
		return x.refuse(http.StatusMethodNotAllowed, "the answer would repeat its credentials")
	case x.reading != nil && hasHeader(r, "x-original-url", "x-rewrite-url"):
		return x.refuse(http.StatusBadRequest, "a header gives it a second path")
	}
	return nil
}

// isWrite tells a write from a read, which is a GET or HEAD that carries no
// body, opens no socket and does not pose as another method.
func isWrite(r *http.Request) bool {
	safeMethod := r.Method == http.MethodGet || r.Method == http.MethodHead
	return !safeMethod || r.ContentLength != 0 || wantsWebSocket(r) || namesMethod(r.URL.RawQuery) ||
		hasHeader(r, "x-http-method-override", "x-http-method", "x-method-override")
}

// namesMethod reads a query as loosely as any server. url.ParseQuery drops the
// pairs that it does not like, and PHP takes a dot for an underscore.
func namesMethod(query string) bool {
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name) // a name with a bad escape is none of these
		name = strings.ToLower(strings.TrimLeft(name, " "))
		if end := strings.IndexAny(name, "[\x00"); end >= 0 {
			name = name[:end]
		}
		if name == "_method" || name == ".method" || name == "_httpmethod" {
			return true
		}
	}
	return false
}

// hasHeader compares as CGI servers do, to which a hyphen is an underscore.
func hasHeader(r *http.Request, names ...string) bool {
	for key := range r.Header {
		for _, name := range names {
			if strings.EqualFold(strings.ReplaceAll(key, "_", "-"), name) {
				return true
			}
		}
	}
	return false
}

// path is the path exactly as it will be sent on.
func (x *exchange) path() string {
	if path := x.request.URL.EscapedPath(); path != "" {
		return path
	}
	return "/"
}

// place is the narrowest rule that names the request.
func (x *exchange) place() string {
	_, place, _ := strings.Cut(x.describe(), "://")
	host, path, _ := strings.Cut(place, "/")
	// The command chose the path: a glob in it must not widen the suggestion.
	return host + "/" + shorten(strings.NewReplacer("*", "?", "[", "?", "%2A", "?", "%2a", "?",
		"%5B", "?", "%5b", "?", "%7B", "?", "%7b", "?").Replace(path))
}

// approved asks about this request, or about all to its host if that is what
// the rule covers.
func (x *exchange) approved(rule *policy.RequestRule) bool {
	if rule.RestrictsAll() && !rule.Once {
		return x.approves(x.request.Context(), x.hostQuestion(rule), false)
	}
	return x.approvedFor(explain(rule), rule.Once)
}

// approvedFor shows the query in the reason, since the request's name is logged.
func (x *exchange) approvedFor(reason string, once bool) bool {
	if query := x.request.URL.RawQuery; query != "" {
		reason += "; its query is " + x.concealer.Replace(query)
	}
	if !once {
		reason += "; a yes covers repeats until the command ends"
	}
	return x.approves(x.request.Context(), Question{x.target, x.describe(), reason}, once)
}

func (h *host) hostQuestion(rule *policy.RequestRule) Question {
	q := Question{h.target, "anything to " + h.target.String(), explain(rule)}
	if !rule.Once {
		q.Reason += "; a yes lasts until the command ends"
	}
	return q
}

// judgeUnread returns why a connection may not pass without its requests being
// read, if it may not.
func (h *host) judgeUnread(ctx context.Context, kind sniff.Kind) *report.Denial {
	v := h.rules.DecideHost()
	var d *report.Denial
	switch {
	case v.Action == policy.RequestDenied:
		d = h.connectionDenial(explain(v.Rule))
	case h.reading != nil:
		v.Rule = h.reading
		d = h.connectionDenial("it is not HTTP, and so hides its requests from " + explain(v.Rule))
		d.Remedy = report.Advise("use https://, or give that rule a port, such as :443")
		if kind == sniff.TLS {
			d.Rule = "its TLS is not inspected, which hides its requests from " + explain(v.Rule)
			d.Remedy = report.Advise("take the host out of sandbox.network.tlsTerminate.excludeDomains, or out of that rule")
		}
	case v.Action == policy.RequestAsked && !h.approves(ctx, h.hostQuestion(v.Rule), v.Rule.Once):
		d = h.connectionDenial("not approved, as required by " + explain(v.Rule))
		d.Remedy = report.Advise("answer yes on a terminal, or remove that rule")
	default:
		return nil
	}
	d.Cause, d.Source = report.CauseRule, v.Rule.Source.String()
	return d
}

func (h *host) connectionDenial(why string) *report.Denial {
	return &report.Denial{Kind: report.KindConnect, Cause: report.CauseUnsupported, Target: h.target.String(), Rule: why}
}

func explain(rule *policy.RequestRule) string {
	text := rule.Source.Key[strings.LastIndexByte(rule.Source.Key, '.')+1:] + " " + strconv.Quote(rule.Place.String())
	if rule.Reason != "" {
		text += ": " + rule.Reason
	}
	return text
}

// answers remembers each no and each lasting yes, so that a client's retries
// and parallel requests raise one question.
type answers struct {
	turn  chan struct{} // held while a question is open
	given sync.Map      // from the digest of a question to its answer
}

func (in *Inspector) approves(ctx context.Context, q Question, once bool) bool {
	if in.Ask == nil || in.Policy.Network.Strict.Value {
		return false
	}
	key := sha256.Sum256([]byte(q.Target.String() + "\x00" + q.Request + "\x00" + q.Reason))
	if answer, ok := in.answers.given.Load(key); ok {
		return answer == true
	}
	select {
	case in.answers.turn <- struct{}{}:
		defer func() { <-in.answers.turn }()
	case <-ctx.Done():
		return false
	}
	if answer, ok := in.answers.given.Load(key); ok {
		return answer == true
	}
	yes := in.Ask(ctx, q)
	if (!once || !yes) && ctx.Err() == nil {
		in.answers.given.Store(key, yes)
	}
	return yes
}
