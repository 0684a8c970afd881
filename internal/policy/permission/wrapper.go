package permission

import (
	"slices"
	"strings"
)

// wrapper describes a program whose arguments end in another command.
type wrapper struct {
	valued      string // options that take the next word
	operands    int    // words between the options and the command
	transparent bool   // it only starts the command...
	harmless    string // ...provided that it has no options but these
}

func wrapperNamed(name string) (wrapper, bool) {
	switch name {
	case "timeout":
		const valued = "-k -s --kill-after --signal"
		return wrapper{valued, 1, true, valued + " -v --verbose --foreground --preserve-status"}, true
	case "nice":
		return wrapper{"-n --adjustment", 0, true, "-n --adjustment"}, true
	case "stdbuf":
		const valued = "-i -o -e --input --output --error"
		return wrapper{valued, 0, true, valued}, true
	case "time":
		return wrapper{"-o -f --output --format", 0, true, "-p"}, true
	case "nohup", "command", "builtin", "noglob":
		return wrapper{transparent: true}, true
	case "env":
		return wrapper{valued: "-u -C --unset --chdir", transparent: true}, true
	case "xargs":
		return wrapper{valued: "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs", transparent: true}, true
	case "sudo", "doas":
		return wrapper{valued: "-u -g -C -D -h -p -R -T -U --user --group --chdir"}, true
	case "exec":
		return wrapper{valued: "-a"}, true
	case "setsid", "busybox", "unbuffer", "caffeinate":
		return wrapper{}, true
	case "ionice":
		return wrapper{valued: "-c -n --class --classdata"}, true
	case "watch":
		return wrapper{valued: "-n -q --interval"}, true
	case "flock":
		return wrapper{valued: "-w -E --timeout", operands: 1}, true
	case "chroot", "taskset", "chrt":
		return wrapper{operands: 1}, true
	case "strace", "ltrace":
		return wrapper{valued: "-e -o -s -u -E -P"}, true
	}
	return wrapper{}, false
}

// newCall builds a command together with whatever it starts.
func (s *script) newCall(assigns []assignment, words []word, depth int) *call {
	c := &call{assigns: assigns, words: words}
	if len(words) == 0 {
		return c
	}
	s.obscureIf(!words[0].fixed(), "a program name that the shell expands")
	if s.exhausted(depth) {
		return c
	}
	name, args := c.name(), words[1:]
	if w, ok := wrapperNamed(name); ok {
		s.unwrap(c, w, depth+1)
	}
	switch {
	case isShell(name):
		s.innerShell(c, depth+1)
	case name == "eval":
		c.runs = s.readInner(afterOptions(args), depth+1)
	case name == "trap":
		args = afterOptions(args)
		c.runs = s.readInner(args[:min(1, len(args))], depth+1)
	case listed(name, "su runuser script"):
		c.runs = s.readInner(optionValue(args, "c", "--command"), depth+1)
	case name == "env" && optionValue(args, "S", "--split-string") != nil && !c.transparent:
		c.runs = append(c.runs, s.readInner(optionValue(args, "S", "--split-string"), depth+1)...)
	case name == "find":
		c.runs = s.findActions(args, depth+1)
	}
	// ./timeout is whatever the project makes it.
	c.transparent = c.transparent && name == words[0].text && len(c.runs) > 0
	return c
}

func (s *script) unwrap(c *call, w wrapper, depth int) {
	args, plain := w.skip(c.words[1:])
	name := c.name()
	if name == "command" && len(c.words) > 1 && listed(c.words[1].text, "-v -V") {
		return
	}
	var assigns []assignment
	for listed(name, "env sudo") && len(args) > 0 && strings.Contains(args[0].text[:args[0].known], "=") {
		variable, _, _ := strings.Cut(args[0].text, "=")
		assigns, args = append(assigns, assignment{variable, args[0]}), args[1:]
		s.assigns = true
	}
	switch {
	case len(args) == 0:
	case name == "watch":
		c.runs = s.readInner(args, depth)
	case name == "flock" && listed(args[0].text, "-c --command"):
		c.runs = s.readInner(args[1:], depth)
	case name == "xargs":
		c.runs = []*call{s.newCall(nil, append(slices.Clip(args), unknown()), depth)}
	default:
		c.runs = []*call{s.newCall(assigns, args, depth)}
	}
	c.transparent = w.transparent && plain
}

// skip drops the wrapper's own arguments, and reports whether all of them were
// harmless and certain.
func (w wrapper) skip(args []word) (rest []word, plain bool) {
	plain = true
	n := 0
	for n < len(args) && strings.HasPrefix(args[n].text, "-") {
		option := args[n].text
		n++
		if option == "--" {
			break
		}
		if w.takesNext(option) {
			n++
		}
		name, _, _ := strings.Cut(option, "=")
		attached := len(option) > 2 && listed(option[:2], w.valued) && listed(option[:2], w.harmless)
		harmless := listed(name, w.harmless) || attached
		plain = plain && harmless
	}
	n = min(n+w.operands, len(args))
	return args[n:], plain && allFixed(args[:n])
}

// takesNext also knows a cluster that ends in such an option, as in `xargs -rn 1`.
func (w wrapper) takesNext(option string) bool {
	if strings.HasPrefix(option, "--") {
		return listed(option, w.valued)
	}
	for i := 1; i < len(option); i++ {
		if listed("-"+option[i:i+1], w.valued) {
			return i == len(option)-1
		}
	}
	return false
}

func afterOptions(args []word) []word {
	rest, _ := wrapper{}.skip(args)
	return rest
}

// optionValue returns the value of an option, as one word or none.
func optionValue(args []word, letter, long string) []word {
	for i, arg := range args {
		value, found := strings.CutPrefix(arg.text, long)
		if !found && strings.HasPrefix(arg.text, "-") && !strings.HasPrefix(arg.text, "--") {
			_, value, found = strings.Cut(arg.text, letter)
		}
		if found && value != "" {
			return []word{literal(strings.TrimPrefix(value, "="))}
		} else if found {
			return args[i+1 : min(i+2, len(args))]
		}
	}
	return nil
}

func allFixed(words []word) bool {
	return !slices.ContainsFunc(words, func(w word) bool { return !w.fixed() })
}

func isShell(name string) bool { return listed(name, "sh bash dash zsh ksh ash") }

// shellArguments divides a shell's arguments into the letters of its flags and
// its operands. They are plain if they do not change what a script means.
func shellArguments(args []word) (flags string, operands []word, plain bool) {
	plain = true
	for len(args) > 0 && strings.IndexAny(args[0].text, "-+") == 0 {
		option, taken := args[0].text, 1
		short := !strings.HasPrefix(option, "--")
		plain = plain && short && option[0] == '-' && strings.Trim(option[1:], "ceu") == ""
		if short {
			flags += option[1:]
			taken += strings.Count(strings.ToLower(option), "o")
		} else if listed(option, "--rcfile --init-file") {
			taken++
		}
		if args = args[min(taken, len(args)):]; option == "--" || option == "-" {
			break
		}
	}
	return flags, args, plain
}

// innerShell reads the script of `sh -c SCRIPT`.
func (s *script) innerShell(c *call, depth int) {
	flags, operands, plain := shellArguments(c.words[1:])
	if strings.Contains(flags, "c") && len(operands) > 0 {
		c.runs = s.readInner(operands[:1], depth)
		c.transparent = plain && listed(c.name(), "sh bash dash") && len(operands) == 1 && allFixed(c.words)
	}
}

// readInner reads words that a shell will join and parse again.
func (s *script) readInner(words []word, depth int) []*call {
	s.indirect = true
	text := spell(words, unquoted)
	s.reread += len(text)
	return s.read(text, depth)
}

func (s *script) findActions(args []word, depth int) []*call {
	var calls []*call
	for {
		start := slices.IndexFunc(args, func(w word) bool { return listed(w.text, "-exec -execdir -ok -okdir") })
		if start < 0 {
			return calls
		}
		args = args[start+1:]
		end := slices.IndexFunc(args, func(w word) bool { return w.text == ";" || w.text == "+" })
		if end < 0 {
			end = len(args)
		}
		calls, args = append(calls, s.newCall(nil, args[:end], depth)), args[end:]
	}
}
