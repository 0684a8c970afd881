//go:build !unix

package project

import "io/fs"

func ownedByUser(fs.FileInfo) bool { return false }
