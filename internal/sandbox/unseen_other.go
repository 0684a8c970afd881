//go:build !linux && !darwin

package sandbox

func (r *Run) keepGitWorking() (end func()) { return func() {} }
