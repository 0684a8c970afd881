package macos

import "testing"

func testSystem(*testing.T) system { return macOS() }

func systemAt(string) system { return macOS() }
