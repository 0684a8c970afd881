package session

import "github.com/deadbolt-sandbox/deadbolt/internal/proxy"

// prepareInspection returns what looks inside the connections of this run.
func (r *Run) prepareInspection() (proxy.Inspect, error) { return proxy.Inspect{}, nil }
