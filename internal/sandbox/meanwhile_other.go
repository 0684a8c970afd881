//go:build !linux && !darwin

package sandbox

func (r *Run) keepToolsWorking() (end func()) { return func() {} }
