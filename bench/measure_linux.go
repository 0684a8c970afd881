package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// row is one kind of work.
type row struct {
	name, title string
	units       []string // one for each figure of a sample
	needs       []string // programs
	rounds      int
	peerRounds  int  // peers are slow, so they sit out some rounds
	warmUp      bool // the first sample of each contender is dropped
	prepare     func(*world) ([]contender, error)
}

// contender is one way to do a row's work.
type contender struct {
	name   string
	base   string // the contender that its ratio is to; the first if empty
	peer   bool   // its failure is shown, and does not fail the run
	sample func() ([]float64, error)

	samples [][]float64
	err     error
}

func (c *contender) take() {
	if c.err != nil {
		return
	}
	var figures []float64
	if figures, c.err = c.sample(); c.err == nil {
		c.samples = append(c.samples, figures)
	}
}

// quantile interpolates between the two nearest samples.
func (c *contender) quantile(figure int, q float64) float64 {
	var values []float64
	for _, sample := range c.samples {
		values = append(values, sample[figure])
	}
	slices.Sort(values)
	at := q * float64(len(values)-1)
	low := int(at)
	return values[low] + (at-float64(low))*(values[min(low+1, len(values)-1)]-values[low])
}

func (w *world) measure(r row) error {
	fmt.Printf("\n%s: %s\n", r.name, r.title)
	if missing := slices.DeleteFunc(slices.Clone(r.needs), installed); len(missing) > 0 {
		fmt.Println("  skipped: needs", strings.Join(missing, ", "))
		return nil
	}
	defer func() {
		for _, f := range w.cleanUp {
			f()
		}
		w.cleanUp = nil
	}()
	all, err := r.prepare(w)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(c contender) bool { return w.skip != nil && w.skip.MatchString(c.name) })
	interleave(r, all, cmp.Or(w.rounds, r.rounds))
	return show(r, all)
}

// interleave shuffles each round, since a run pays for what the kernel still
// has to clean up after the one before it.
func interleave(r row, all []contender, rounds int) {
	for i := range all {
		if r.warmUp {
			all[i].take()
			all[i].samples = nil
		}
	}
	order := rand.New(rand.NewPCG(1, 1))
	for round := range rounds {
		peersTurn := round*r.peerRounds%r.rounds < r.peerRounds
		for _, i := range order.Perm(len(all)) {
			if peersTurn || !all[i].peer {
				all[i].take()
			}
		}
	}
}

func show(r row, all []contender) error {
	var errs []error
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, c := range all {
		if c.err != nil {
			fmt.Fprintf(table, "  %s\tfailed: %q\n", c.name, c.err)
			if !c.peer {
				errs = append(errs, c.err)
			}
			continue
		}
		fmt.Fprintf(table, "  %s\tn=%d", c.name, len(c.samples))
		base := slices.IndexFunc(all, func(b contender) bool { return b.name == cmp.Or(c.base, all[0].name) && b.err == nil })
		for figure, unit := range r.units {
			median := c.quantile(figure, 0.5)
			fmt.Fprintf(table, "\t%.2f %s\t(%.2f to %.2f)\t", median, unit, c.quantile(figure, 0.25), c.quantile(figure, 0.75))
			if base >= 0 && all[base].quantile(figure, 0.5) != 0 {
				fmt.Fprintf(table, "%.2f×", median/all[base].quantile(figure, 0.5))
			}
		}
		fmt.Fprintln(table)
	}
	return errors.Join(append(errs, table.Flush())...)
}
