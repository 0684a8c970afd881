package terminal

import "time"

// AwaitReader waits until output has been written. Its reader may have stalled, so
// once hurry is closed it waits for no more than a second.
func AwaitReader(written, hurry <-chan struct{}) {
	select {
	case <-written:
		return
	case <-hurry:
	}
	select {
	case <-written:
	case <-time.After(time.Second):
	}
}
