package settings

import (
	"math"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func resourceKeys() []key {
	return []key{{
		name: "resources.memory", shape: text(),
		doc:  `The memory that a command may use with all that it starts, such as "512M" or "2G". There is no limit by default, or with "none".`,
		read: readMemory,
	}, {
		name: "resources.processes", shape: integer(0, 1<<22),
		doc: "How many processes a command may run at once. There is no limit by default, or with 0.",
		read: func(r *reader, n *jsonc.Node) error {
			set(r, n, number(n), func(d *draft) *policy.Setting[int] { return &d.Resources.Processes }, policy.AllowsMore)
			return nil
		},
	}}
}

func readMemory(r *reader, n *jsonc.Node) error {
	bytes, ok := parseSize(n.Text)
	if !ok {
		return r.fail(n, `%q is no amount of memory: write at least 1M, as in "512M" or "2G", or "none"`, n.Text)
	}
	set(r, n, bytes, func(d *draft) *policy.Setting[int64] { return &d.Resources.Memory }, policy.AllowsMore)
	return nil
}

// parseSize counts in powers of 1024, as Docker and systemd do.
func parseSize(text string) (bytes int64, ok bool) {
	if text = strings.ToUpper(strings.TrimSpace(text)); text == "NONE" {
		return 0, true
	}
	text = strings.TrimSuffix(strings.TrimSuffix(text, "B"), "I")
	if text == "" {
		return 0, false
	}
	unit := strings.IndexByte("KMGT", text[len(text)-1]) + 1
	count, err := strconv.ParseFloat(strings.TrimSpace(text[:len(text)-1]), 64)
	size := math.Ldexp(count, 10*unit)
	return int64(size), err == nil && unit > 0 && size >= 1<<20 && size < 1<<60
}
