package threads

// GrowStack enlarges the calling goroutine's stack while it is shallow. Doubling it
// four times later, with its frames to adjust, takes a twentieth of a command's start.
func GrowStack() { needStack(0) }

//go:noinline
func needStack(never int) byte {
	if never == 0 {
		return 0
	}
	var frame [24 << 10]byte
	frame[never] = 1
	return frame[never/2]
}
