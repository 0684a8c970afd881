package settings

// inspectKeys are the keys that look inside connections or stand in for secrets.
func inspectKeys() []key {
	var keys []key
	for _, name := range []string{
		"network.tlsTerminate", "network.allow", "network.ask", "network.deny",
		"network.allowRead", "network.allowWrite", "network.askRead", "network.askWrite", "network.denyRead", "network.denyWrite",
		"network.stripResponseHeaders", "network.refuseOpaqueTunnels", "network.requireHostMatch",
		"credentials.files", "credentials.envVars", "credentials.awsPairs", "credentials.sigv4", "credentials.allowPlaintextInject",
	} {
		keys = append(keys, key{
			name: name, shape: either(boolean(), object(), listOf(either(text(), object()))),
			doc: "Unsupported, and stops the run.", read: refuse("deadbolt does not look inside connections"),
		})
	}
	return keys
}
