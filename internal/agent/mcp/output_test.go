package mcp

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func TestClipKeepsBothEndsHoweverItIsWritten(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var all strings.Builder
	for n := 0; all.Len() < 200_000; n++ {
		fmt.Fprintln(&all, n)
	}
	for _, size := range []int{0, 1, headBytes, headBytes + tailBytes, headBytes + tailBytes + 1, 200_000} {
		whole := all.String()[:size]
		var c clip
		for rest := whole; rest != ""; {
			n, _ := c.Write([]byte(rest[:1+rng.IntN(min(len(rest), 50_000))]))
			rest = rest[n:]
		}
		want, left := whole, max(0, size-headBytes-tailBytes)
		if left > 0 {
			want = fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", whole[:headBytes], left, whole[size-tailBytes:])
		}
		if got, omitted := c.take(); got != want || omitted != int64(left) {
			t.Errorf("%d bytes: kept %d and left out %d", size, len(got), omitted)
		}
	}
}

func TestMinorDenialsDoNotCrowdOutOthers(t *testing.T) {
	var r result
	for range 2 * maxDenials {
		r.add(report.Denial{Kind: report.KindWrite, Minor: true})
	}
	r.add(report.Denial{Kind: report.KindConnect})
	if len(r.Denials) != maxDenials || r.Denials[maxDenials-1].Kind != "connect" {
		t.Errorf("%+v", r.Denials)
	}
}
