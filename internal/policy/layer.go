package policy

import "slices"

// Layer is a folder of the user's that commands see at its usual path, and whose
// changes the engine keeps private to the project. The rules about paths still
// describe the user's own folder, which stays unwritable.
type Layer struct {
	Path string

	// Base is Path or a folder above it, with no mount below. Layers with the same
	// base share one overlay.
	Base string
}

// InLayer reports whether path is in one of the layers.
func InLayer(layers []Layer, path string) bool {
	return slices.ContainsFunc(layers, func(l Layer) bool { return Within(path, l.Path) })
}
