//go:build !linux

package sandbox

// holder does nothing: only Linux has the guard, without which no write can be held.
type holder struct{}

func (*holder) expose() {}

func (*Run) beginHolding() (end func(failed bool) (tell func()), err error) {
	return func(bool) func() { return func() {} }, nil
}
