//go:build linux

package pid1

import (
	"strconv"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func TestFloodIsBounded(t *testing.T) {
	var a allowance
	sent := 0
	for i := range 5 * burst {
		d := report.Denial{Kind: report.KindWrite, Target: "/" + strconv.Itoa(i)}
		if a.take(d, 1) {
			sent++
		}
		if a.take(d, 1) && i < burst-1 {
			t.Fatalf("%s was sent twice", d.Target)
		}
	}
	if sent < burst || sent > 3*burst || len(a.recent) > burst {
		t.Errorf("%d denials sent, %d remembered", sent, len(a.recent))
	}
}
