//go:build !unix

package site

import "io/fs"

func ownedByUser(fs.FileInfo) bool { return false }
