package launch

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/explain"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// judgeURLs applies the rules for hosts and requests to each URL in the texts.
func judgeURLs(s *sandbox.Project, texts []string) (Verdict, error) {
	if off(s) || len(texts) == 0 {
		return Verdict{}, nil
	}
	explainer, err := explain.New(s)
	if err != nil {
		return Verdict{}, err
	}
	addresses := regexp.MustCompile(`(?i)[a-z][a-z0-9+.-]*:[/\\]\S*`).FindAllString(strings.Join(texts, " "), -1)
	if len(addresses) == 0 {
		return Verdict{Action: Deny, Reason: "found no whole URL to check: start it with https://"}, nil
	}
	var worst Verdict
	for _, address := range addresses {
		// JavaScript's parser takes a backslash for a slash, and so may see another host.
		u, err := url.Parse(address)
		if err != nil || u.Host == "" || strings.Contains(address, `\`) {
			return Verdict{Action: Deny, Reason: report.Escape(address) + " is not a plain URL"}, nil
		}
		why, err := explainer.Why(address)
		if err != nil {
			return Verdict{Action: Deny, Reason: err.Error()}, nil
		}
		for _, a := range why.Answers {
			switch {
			case a.Decision == explain.Allowed || strings.HasPrefix(a.Target, "POST "):
			case a.Decision == explain.Blocked:
				return Verdict{Action: Deny, Reason: wordAnswer(a)}, nil
			case worst.Action == Pass:
				worst = Verdict{Action: Ask, Reason: wordAnswer(a)}
			}
		}
	}
	return worst, nil
}

func wordAnswer(a explain.Answer) string {
	text := "blocked fetching " + report.Escape(a.Target) + ": " + report.Escape(a.Rule)
	if a.Fix != "" {
		text += "\n  to allow it: " + report.Escape(a.Fix)
	}
	return text
}
