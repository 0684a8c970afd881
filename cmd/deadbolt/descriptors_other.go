//go:build !unix

package main

import "os"

func namedDescriptors([]string) []*os.File { return nil }
