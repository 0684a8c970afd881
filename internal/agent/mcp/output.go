package mcp

import (
	"fmt"
	"strings"
	"sync"
)

// A model needs how a command began and, more often, how it ended.
const (
	headBytes = 10_000
	tailBytes = 20_000
)

// clip keeps the start and the end of a stream of any length.
type clip struct {
	mu         sync.Mutex
	head, tail []byte
	total      int64
}

func (c *clip) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += int64(len(p))
	n := min(len(p), headBytes-len(c.head))
	c.head, c.tail = append(c.head, p[:n]...), append(c.tail, p[n:]...)
	if len(c.tail) > 2*tailBytes {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-tailBytes:]...)
	}
	return len(p), nil
}

// take returns what was kept, as valid UTF-8, and how many bytes were not. The clip
// then starts again.
func (c *clip) take() (text string, omitted int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { c.head, c.tail, c.total = nil, nil, 0 }()
	tail := c.tail[max(0, len(c.tail)-tailBytes):]
	gap := ""
	if omitted = c.total - int64(len(c.head)+len(tail)); omitted > 0 {
		gap = fmt.Sprintf("\n[… %d bytes left out …]\n", omitted)
	}
	return strings.ToValidUTF8(string(c.head)+gap+string(tail), "\uFFFD"), omitted
}
