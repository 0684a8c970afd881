package gitrules

import "path"

// Value returns the last value that config files give a key without a subsection, in
// lower case, with "~" expanded. It follows the includes that have no condition.
func (d Disk) Value(key string, files ...string) (value string) {
	opened := 0
	var read func(file string)
	read = func(file string) {
		if opened++; opened > maxIncludes {
			return
		}
		entries, _ := parse(d.Read(file))
		for _, e := range entries {
			switch e.generic() {
			case key:
				value = d.expand(e.value)
			case "include.path":
				read(From(path.Dir(file), d.expand(e.value)))
			}
		}
	}
	for _, file := range files {
		read(file)
	}
	return value
}
