package policy

// Credentials holds the secrets that the command may not see.
type Credentials struct {
	// NoPreset leaves the well-known stores readable and the well-known
	// variables in place.
	NoPreset Setting[bool]
}
