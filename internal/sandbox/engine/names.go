package engine

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// Names lists processes for a message.
func Names(processes []Running) string {
	var names []string
	for _, p := range processes {
		program, _, _ := strings.Cut(p.Args[0], " ") // a server may have put its state there
		facts := strconv.Itoa(p.PID)
		if len(p.Ports) > 0 {
			facts += ", port " + strconv.Itoa(int(p.Ports[0]))
		}
		names = append(names, cut(path.Base(program))+" ("+facts+")")
	}
	return firstFew(names)
}

// Quoted lists the texts of commands for a message.
func Quoted(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, "`"+cut(text)+"`")
	}
	return firstFew(slices.Compact(quoted))
}

func cut(text string) string {
	const longest = 60
	if runes := []rune(text[:min(len(text), 8*longest)]); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return text
}

func firstFew(items []string) string {
	const most = 8
	if len(items) > most {
		return strings.Join(items[:most], ", ") + " and " + strconv.Itoa(len(items)-most) + " more"
	}
	return strings.Join(items, ", ")
}
