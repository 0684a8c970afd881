package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	mostKept    = 1000 // distinct denials of each sort, minor and not, in one run
	mostPrinted = 20   // likewise
	mostAlike   = 3    // minor denials printed with one grant as their remedy
)

// Collector folds the denials of one run and prints them. Its memory is
// bounded. It is safe for concurrent use.
type Collector struct {
	Out    io.Writer           // nil prints nothing
	Each   func(Denial)        // called for each distinct denial, one call at a time
	Refine func(Denial) Denial // unless nil, improves each denial first, or drops it
	Muted  []string            // paths, patterns and hosts; see Muted
	Late   Late

	// Anyway, unless nil, picks the minor denials that are printed after a success.
	Anyway func(Denial) bool

	mu       sync.Mutex
	counts   map[Key]int
	major    tally
	minor    tally
	notices  map[string]bool
	finished bool
}

// Late takes what comes after Finish. Without it that is dropped.
type Late struct {
	Denial func(Denial)
	Notice func(string)
}

// tally holds the denials of one sort.
type tally struct {
	kept    []Denial
	dropped int
}

// Muted returns the targets that rules mute for a command line. A rule's key is
// "*" or a part of the command line.
func Muted(rules map[string][]string, commandLine string) []string {
	var muted []string
	for pattern, targets := range rules {
		if pattern == "*" || strings.Contains(commandLine, pattern) {
			muted = append(muted, targets...)
		}
	}
	return muted
}

func (c *Collector) muted(d Denial) bool {
	var host string
	if port := strings.LastIndexByte(d.Target, ':'); d.Kind == KindConnect && port >= 0 {
		host = strings.Trim(d.Target[:port], "[]")
	}
	for _, m := range c.Muted {
		if m == "" {
			continue
		}
		namesHost := d.Kind == KindConnect && doublestar.MatchUnvalidated(m, host)
		if strings.Contains(d.Target, m) || doublestar.MatchUnvalidated(m, d.Target) || namesHost {
			return true
		}
	}
	return false
}

// Add records a denial, and prints it now unless it is minor or a repeat.
func (c *Collector) Add(d Denial) {
	if c.Refine != nil && !c.muted(d) {
		if d = c.Refine(d); d.Kind == "" {
			return
		}
	}
	c.AddRefined(d)
}

// AddRefined is Add for a denial that has its final words and remedy.
func (c *Collector) AddRefined(d Denial) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.muted(d) {
		return
	} else if c.finished {
		if c.Late.Denial != nil {
			c.Late.Denial(d)
		}
		return
	}
	t := &c.major
	if d.Minor {
		t = &c.minor
	}
	key := d.Key()
	switch {
	case c.counts[key] > 0:
		c.counts[key]++
		return
	case len(t.kept) == mostKept:
		t.dropped++
		return
	case c.counts == nil:
		c.counts = map[Key]int{}
	}
	c.counts[key], t.kept = 1, append(t.kept, d)
	if c.Each != nil {
		c.Each(d)
	}
	if !d.Minor && len(t.kept) <= mostPrinted {
		c.print(d.Text())
	}
}

// AddOnce is Add for a guess, unless the target has been reported already.
func (c *Collector) AddOnce(d Denial) {
	c.mu.Lock()
	same := func(other Denial) bool { return other.Target == d.Target }
	known := slices.ContainsFunc(c.major.kept, same) || slices.ContainsFunc(c.minor.kept, same)
	c.mu.Unlock()
	if !known {
		c.Add(d)
	}
}

// Notice prints one line, once.
func (c *Collector) Notice(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished && c.Late.Notice != nil {
		c.Late.Notice(line)
	}
	if c.finished || c.notices[line] || len(c.notices) == mostKept {
		return
	}
	if c.notices == nil {
		c.notices = map[string]bool{}
	}
	c.notices[line] = true
	c.print("deadbolt: " + Escape(line) + "\n")
}

// Finish prints what has been held back: the minor denials if they may matter,
// and how often each came again. What comes afterwards goes to Late.
func (c *Collector) Finish(withMinor bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = true
	for _, d := range c.major.kept[:min(len(c.major.kept), mostPrinted)] {
		if n := c.counts[d.Key()]; n > 1 {
			c.print(fmt.Sprintf("deadbolt: %s was blocked %d times\n", Escape(d.Target), n))
		}
	}
	c.printRest(c.major, mostPrinted)
	// Those of a checkout have been summed up in one.
	held := c.minor
	held.kept = slices.DeleteFunc(slices.Clone(held.kept), func(d Denial) bool {
		return d.InCheckout || slices.ContainsFunc(c.major.kept, func(told Denial) bool { return told.Kind == d.Kind && told.Target == d.Target })
	})
	if !withMinor {
		held = tally{kept: slices.DeleteFunc(held.kept, func(d Denial) bool { return c.Anyway == nil || !c.Anyway(d) })}
	}
	shown := likeliest(held.kept)
	for _, d := range shown {
		if n := c.counts[d.Key()]; n > 1 {
			d.Rule += fmt.Sprintf(", %d times", n)
		}
		c.print(d.Text())
	}
	c.printRest(held, len(shown))
}

// likeliest picks the minor denials to print after a failure: the last ones, and
// only a few that one grant would end. A missing namespace comes first, since a
// program that has to do without goes on to fail in misleading ways.
func likeliest(denials []Denial) []Denial {
	var shown []Denial
	alike := map[string]int{}
	for _, d := range denials {
		remedy := d.Remedy.String()
		if alike[remedy]++; d.Remedy.Grant == "" || alike[remedy] <= mostAlike {
			shown = append(shown, d)
		}
	}
	shown = shown[max(0, len(shown)-mostPrinted):]
	if i := slices.IndexFunc(shown, func(d Denial) bool { return d.Remedy.Grant == GrantNamespaces }); i > 0 {
		shown = slices.Concat(shown[i:i+1], shown[:i], shown[i+1:])
	}
	return shown
}

func (c *Collector) printRest(t tally, printed int) {
	if rest := len(t.kept) + t.dropped - printed; rest > 0 {
		c.print(fmt.Sprintf("deadbolt: %d more denials are not shown; see deadbolt log\n", rest))
	}
}

func (c *Collector) print(text string) {
	if c.Out != nil {
		_, _ = io.WriteString(c.Out, text) // a closed stderr must not disturb the command
	}
}
