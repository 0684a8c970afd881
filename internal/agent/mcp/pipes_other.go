//go:build !unix

package mcp

import "os"

func readWaiting(*os.File, []byte) int { return 0 }
