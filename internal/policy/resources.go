package policy

// Resources bounds each command together with all that it starts. Zero is no bound.
type Resources struct {
	Memory    Setting[int64] // in bytes
	Processes Setting[int]
}

// AllowsMore compares two bounds.
func AllowsMore[T int | int64](bound, other T) bool {
	return other != 0 && (bound == 0 || bound > other)
}

// AllowsMoreThan reports whether r does so in any respect.
func (r Resources) AllowsMoreThan(other Resources) bool {
	return AllowsMore(r.Memory.Value, other.Memory.Value) || AllowsMore(r.Processes.Value, other.Processes.Value)
}
