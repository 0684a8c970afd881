package gitrules

// Values returns each key of a config file with its values in order. Sections
// and names are in lower case. A file that git would reject has none.
func Values(data []byte) map[string][]string {
	entries, err := parse(data)
	if err != nil {
		return nil
	}
	values := make(map[string][]string, len(entries))
	for _, e := range entries {
		values[e.key()] = append(values[e.key()], e.value)
	}
	return values
}
