//go:build linux

package guard

// oldCalls is empty: this architecture has only the *at forms.
func oldCalls(bool) []call { return nil }

func oldAttributeCalls() []call { return nil }
