package report

import "strconv"

// TooMuchMemory says why a command was stopped.
func TooMuchMemory(limit int64) string {
	return "stopped the command, which used more than " + Size(limit) + " of memory; to allow more, raise sandbox.resources.memory or --memory"
}

// TooManyProcesses says why a command was stopped.
func TooManyProcesses(limit int) string {
	return "stopped the command, which ran more than " + strconv.Itoa(limit) + " processes at once; to allow more, raise sandbox.resources.processes or --processes"
}

// Size writes a number of bytes as the settings take it.
func Size(bytes int64) string {
	unit := ""
	for _, larger := range [...]string{"K", "M", "G", "T"} {
		if bytes == 0 || bytes%1024 != 0 {
			break
		}
		bytes, unit = bytes/1024, larger
	}
	return strconv.FormatInt(bytes, 10) + unit
}

// Count writes a number with its noun.
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}
