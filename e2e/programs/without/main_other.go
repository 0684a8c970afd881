//go:build !linux

// Command without simulates Linux hosts.
package main

import "log"

func main() { log.Fatal("without is for Linux") }
