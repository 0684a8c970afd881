//go:build !unix

package project

import "io/fs"

// OwnedByUser reports whether a file belongs to the user who runs this.
func OwnedByUser(fs.FileInfo) bool { return false }
