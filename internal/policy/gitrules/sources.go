package gitrules

import (
	"cmp"
	"path"
	"strconv"
	"strings"
)

// Disk is the little that this package asks about files. Its functions find
// nothing where something is missing or unreadable.
type Disk struct {
	Read    func(file string) []byte
	Folders func(dir string) []string // the paths of the folders in dir
	Real    func(path string) string  // resolves links

	Home   string
	Prefix string // where git is installed, if not in /usr
}

// Sources is what a list of config files says about further files that git obeys.
type Sources struct {
	Hooks     []string // each core.hooksPath; a relative one counts from wherever a hook runs
	Includes  []string
	Templates []string // folders whose hooks and config a new repository gets

	relevant []entry // what Inherit hands on
}

// maxIncludes bounds the files that are followed.
const maxIncludes = 1000

// Follow reads config files and all that they include. An include counts
// whatever its condition, and a value whether or not a later one overrides it:
// a command can change the branch and the remotes that conditions ask about.
func (d Disk) Follow(files ...string) Sources {
	var s Sources
	for _, file := range files {
		entries, _ := parse(d.Read(file))
		d.follow(&s, path.Dir(file), entries, map[string]bool{file: true})
	}
	return s
}

func (d Disk) follow(s *Sources, dir string, entries []entry, seen map[string]bool) {
	for _, e := range entries {
		switch key, name := e.generic(), d.expand(e.value); {
		case key == "fetch.all", key == "remote.pushdefault":
			s.relevant = append(s.relevant, e)
		case key == "maintenance.repo":
			// Scheduled maintenance fetches from every remote.
			s.relevant = append(s.relevant, entry{section: "fetch", name: "all", value: "true"})
		case name == "":
		case key == "core.hookspath":
			s.Hooks = append(s.Hooks, name)
		case key == "init.templatedir" && path.IsAbs(name):
			s.Templates = append(s.Templates, name)
		case key == "include.path", key == "includeif.*.path":
			file := From(dir, name)
			if clean := path.Clean(file); !seen[clean] && len(s.Includes) < maxIncludes {
				seen[clean], s.Includes = true, append(s.Includes, file)
				included, _ := parse(d.Read(file))
				d.follow(s, file[:strings.LastIndexByte(file, '/')], included, seen)
			}
		}
	}
}

// From is the path that name has when read in dir. It is not cleaned, since
// ".." after a link does not lead back to where the link is.
func From(dir, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

// expand reads a value of the type that git-config(1) calls pathname.
func (d Disk) expand(value string) string {
	value = strings.TrimPrefix(value, ":(optional)")
	if rest, ok := strings.CutPrefix(value, "%(prefix)/"); ok {
		return cmp.Or(d.Prefix, "/usr") + "/" + rest
	}
	if rest, ok := strings.CutPrefix(value, "~"); ok {
		user, rest, _ := strings.Cut(rest, "/")
		return d.homeOf(user) + "/" + rest
	}
	return value
}

// homeOf guesses for an account that is kept in a directory service, as on macOS.
func (d Disk) homeOf(user string) string {
	if user == "" {
		return d.Home
	}
	for line := range strings.Lines(string(d.Read("/etc/passwd"))) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[0] == user {
			return fields[5]
		}
	}
	return From(path.Dir(d.Home), user)
}

// FollowEnv adds the settings that git takes from its environment.
func (d Disk) FollowEnv(s *Sources, getenv func(string) string) {
	var entries []entry
	add := func(key, value string) {
		section, name, _ := strings.Cut(key, ".")
		e := entry{section: strings.ToLower(section), value: value}
		if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
			e.subsection, e.scoped, name = name[:dot], true, name[dot+1:]
		}
		e.name = strings.ToLower(name)
		entries = append(entries, e)
	}
	count, _ := strconv.Atoi(strings.TrimSpace(getenv("GIT_CONFIG_COUNT")))
	for i := 0; i < count && getenv("GIT_CONFIG_KEY_"+strconv.Itoa(i)) != ""; i++ {
		add(getenv("GIT_CONFIG_KEY_"+strconv.Itoa(i)), getenv("GIT_CONFIG_VALUE_"+strconv.Itoa(i)))
	}
	add("init.templateDir", getenv("GIT_TEMPLATE_DIR"))
	// This is how git hands its -c options to what it starts.
	for _, word := range quotedWords(getenv("GIT_CONFIG_PARAMETERS")) {
		key, value, ok := strings.Cut(word, "=")
		if !ok {
			value = "true"
		}
		add(key, value)
	}
	d.follow(s, "/", entries, map[string]bool{})
}

// quotedWords splits text that is quoted for a shell with ' and \ alone.
func quotedWords(text string) []string {
	var words []string
	var word []byte
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\'':
			quoted = !quoted
		case !quoted && c == '\\' && i+1 < len(text):
			i++
			word = append(word, text[i])
		case !quoted && isSpace(c):
			words, word = append(words, string(word)), nil
		default:
			word = append(word, c)
		}
	}
	return append(words, string(word))
}

// Inherit returns, as the text of a config file, those of the user's settings
// that bear on what is harmless in any repository.
func (s Sources) Inherit() string {
	var b strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	write := func(section, name, value string) {
		b.WriteString("[" + section + "]\n" + name + ` = "` + escape.Replace(value) + "\"\n")
	}
	for _, dir := range s.Hooks {
		write("core", "hookspath", dir)
	}
	for _, e := range s.relevant {
		if e.bare {
			e.value = "true"
		}
		write(e.section, e.name, e.value)
	}
	return b.String()
}
