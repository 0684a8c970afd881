package settings

const managedDir = "/Library/Application Support/ClaudeCode"

const onMacOS = true
