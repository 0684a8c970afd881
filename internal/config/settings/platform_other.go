//go:build !darwin

package settings

const managedDir = "/etc/claude-code"

const onMacOS = false
