//go:build linux

package planner

import (
	"fmt"
	"os"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// devices returns the basic devices and the listed ones that this host has.
// A listed folder, such as /dev/dri, stands for the devices in it.
func devices(listed []policy.Entry) ([]string, error) {
	paths := slices.Clone(plan.BasicDevices[:])
	for _, entry := range listed {
		matches, err := fspath.Glob(entry.Value)
		if err != nil {
			return nil, fmt.Errorf("%s: device %q: %w", entry.Source, entry.Value, err)
		}
		for _, match := range matches {
			inside, _ := fspath.Glob(match + "/*") // nothing, unless it is a folder
			for _, path := range append(inside, match) {
				if kind, _ := fspath.Type(path); kind == os.ModeDevice && !ownDevice(path) {
					paths = append(paths, path)
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// ownDevice reports whether the sandbox has its own device of that name.
func ownDevice(path string) bool {
	return !isKernelTree(path) || policy.Within(path, "/dev/pts") || path == "/dev/ptmx" || path == "/dev/console"
}
