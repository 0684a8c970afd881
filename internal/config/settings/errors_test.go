package settings

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func TestErrorsNameLineAndCause(t *testing.T) {
	filesystem := func(members string) string { return sandbox("\n\"filesystem\":{\n" + members + "}") }
	network := func(members string) string { return sandbox("\n\"network\":{\n" + members + "}") }
	for text, want := range map[string]string{
		"{\n\"sandbox\": {\n":                      ":2: not valid JSON",
		"{\n\"a\": 1\n\"b\": 2}":                   ":3: not valid JSON: invalid character",
		"{\n\"a\": 'hunter2'}":                     ":2: not valid JSON",
		"{\n\"a\": \"C:\\dir\"}":                   ":2: not valid JSON: expected a value",
		"{\n\"a\": \"caf\xe9\"}":                   ":2: not UTF-8",
		"\xff\xfe{\x00\n\x00\x00\xd8":              ":2: broken UTF-16",
		"{\x00}\x00":                               ":1: holds a zero byte, as UTF-16 without a byte order mark does",
		"[]":                                       ":1: the settings must be an object, not a list",
		`{"sandbox":true}`:                         ":1: sandbox: must be an object",
		"{\"sandbox\":{},\n\"sandbox\":{}}":        `:2: duplicate key "sandbox", first given on line 1`,
		`{"Sandbox":{}}`:                           `did you mean "sandbox"?`,
		`{"permission":{}}`:                        `did you mean "permissions"?`,
		`{"sandbox.failIfUnavailable":true}`:       "nested objects",
		`{"filesystem":{"denyRead":["x"]}}`:        "deadbolt srt -s FILE",
		`{"permissions":{"denny":[]}}`:             `did you mean "deny"?`,
		`{"permissions":{"sandbox":{}}}`:           "belongs beside",
		`{"permissions":{"deny":["Read(x"]}}`:      "is not a rule",
		`{"permissions":{"deny":["read(x)"]}}`:     "did you mean Read?",
		`{"permissions":{"deny":["Read (x)"]}}`:    "is not a rule",
		`{"permissions":{"deny":["WebFetch(a)"]}}`: "write WebFetch(domain:HOST)",
		sandbox(`"permissions":{}`):                "belongs beside",
		sandbox(`"enabled":"yes"`):                 "enabled: expected true or false, found a string",
		sandbox(`"fileSystem":{}`):                 `did you mean "filesystem"?`,
		sandbox(`"strictAllowlist":true`):          `did you mean "network.strictAllowlist"?`,
		sandbox(`"denyRead":[]`):                   `did you mean "filesystem.denyRead"?`,
		sandbox(`"filesystem.denyRead":[]`):        "nested objects",
		sandbox(`"engine":"docker"`):               `found "docker"`,
		sandbox(`"devices":["/dev/../etc"]`):       "not a path or pattern under /dev",
		sandbox(`"passEnv":["TOKEN=hunter2"]`):     "give only the variable's name, TOKEN,",
		filesystem(`"denyReads":[]`):               `:3: filesystem.denyReads: unknown key; did you mean "denyRead"?`,
		filesystem(`"deny_write":[]`):              `did you mean "denyWrite"?`,
		filesystem(`"denyRaed":[]`):                `did you mean "denyRead"?`,
		filesystem(`"denyRead":"x"`):               ":3: filesystem.denyRead: expected a list, found a string",
		filesystem("\"denyRead\":[\n7]"):           ":4: filesystem.denyRead: expected a string or an object, found a number",
		filesystem(`"denyRead":[null]`):            "found null",
		filesystem(`"denyRead":[""]`):              "a path is empty",
		filesystem(`"denyRead":["a\u0000"]`):       "no path can",
		filesystem(`"denyRead":["a\ud800"]`):       "no path can",
		filesystem(`"denyRead":["$XDG_X/a"]`):      "only $HOME is expanded",
		filesystem(`"denyRead":["%APPDATA%"]`):     "only $HOME is expanded",
		filesystem(`"denyRead":["~bob/a"]`):        "only ~/ is expanded",
		filesystem(`"denyRead":["C:\\keys"]`):      "Windows path",
		filesystem(`"denyRead":["*/../a"]`):        "cannot follow a wildcard",
		filesystem(`"deny":[{"paths":"a"}]`):       `unknown field "paths"; did you mean "path"?`,
		filesystem(`"deny":[{}]`):                  `"path" is missing`,
		filesystem(`"deny":[],"deny":[]`):          `duplicate key "deny"`,
		network(`"denyDomains":[]`):                `did you mean "deniedDomains"?`,
		network(`"blockedHosts":[]`):               `did you mean "deniedDomains"?`,
		network(`"allowedDomains":["a.test/b"]`):   `:3: network.allowedDomains: "a.test/b" is not a host: it has a path`,
		network(`"allowLocalPorts":[70000]`):       "from 1 to 65535, found 70000",
		network(`"httpProxyPort":80.5`):            "a whole number",
		network(`"covers":"everything"`):           "would drop a restriction",
		network(`"mitmProxy":{}`):                  "would drop a restriction",
		network(`"allowMachLookup":["a*b"]`):       "only at the end",
		network(`"deniedResolvedAddresses":["a"]`): "not an address",

		network(`"parentProxy":{"http":"http://u:hunter2@[x"}`):          "is not a URL",
		filesystem(`"denyRead":["` + strings.Repeat("{a,b}", 40) + `"]`): "too many {alternatives}",
		`{"a":` + strings.Repeat("[", 1<<20):                             ":1: nested more than 64 levels deep",
		"{}" + strings.Repeat(" ", 4<<20):                                "json: larger than 4 MiB",
		"":                                                               "the file is empty",
	} {
		w := newWorld(t, files{flagFile: text})
		r, err := w.try()
		if _, ok := errors.AsType[*Error](err); !ok || r != nil {
			t.Errorf("%.80q: got %v, want an error with %q", text, err, want)
			continue
		}
		got := w.short(err.Error())
		if !strings.HasPrefix(got, flagFile+":") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.80q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestKeysWithoutEffect(t *testing.T) {
	w := newWorld(t, files{claudeFile: `{"model":1,"model":2,"network":7,"hooks":{"sandbox":3},
		"sandbox":{"//":"a remark","colour":1,"ripgrep":{"command":"rg"},"network":{"trustGitOverSsh":["a:22"]}}}`})
	r := w.load()
	equal(t, w.notices(r), claudeFile+":2: colour: unknown key, ignored\n"+
		claudeFile+":2: network.trustGitOverSsh: unsupported: SSH is judged by host and port, not by repository")
	equal(t, r.Rules[1].Note, "not needed: deadbolt does not scan the project")
}

func TestWarningsAreBounded(t *testing.T) {
	var members string
	for i := range 100 {
		members += fmt.Sprintf(`"other%d\u001b":1,`, i)
	}
	r := newWorld(t, files{projectFile: sandbox(members)}).load()
	equal(t, len(r.Notices), maxWarnings+1)
	equal(t, len(r.Warnings), 100)
	contains(t, r.Notices[0], `other0\x1b`)
}

func TestWhatStandsInAFilesPlace(t *testing.T) {
	w := newWorld(t, files{claudeFile: " // nothing yet", "project/.deadbolt": "a file"})
	file := w.root + "/" + projectFile
	must(t, os.MkdirAll(file, 0o755))
	equal(t, len(w.load().Files), 1)

	must(t, os.Remove(file))
	must(t, os.Symlink("/dev/zero", file))
	_, err := w.try()
	contains(t, fmt.Sprint(err), "not a regular file")

	must(t, os.Remove(file))
	w.flags.Settings = []string{"missing.json"}
	_, err = w.try()
	contains(t, fmt.Sprint(err), "missing.json: cannot read the settings: no such file")
}

func encodeUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

const cleanFile = `{
"sandbox": {
"filesystem": {"denyRead": ["~/clés🔑"]},
"network": {"allowedDomains": ["example.com", "xn--bcher-kva.test"]}
}
}`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	w := newWorld(t, files{flagFile: cleanFile})
	want := w.load().Policy
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanFile) }
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + cleanFile,
		"UTF-16LE":         encodeUTF16("\ufeff"+replace("\n", "\r\n"), binary.LittleEndian),
		"UTF-16BE":         encodeUTF16("\ufeff"+cleanFile, binary.BigEndian),
		"CRLF":             replace("\n", "\r\n"),
		"CR with comments": replace("\n", " // [\"\r"),
		"comments":         "/* " + strings.Repeat("{", 99) + " */" + cleanFile + "// end",
		"trailing commas":  replace(`"]}`, `",],}`),
		"null sections":    replace(`"sandbox": {`, `"permissions": null, "sandbox": {"enabled": null,`),
		"home and slash":   replace("~/clés🔑", `$HOME/cl\u00e9s\ud83d\udd11/`),
		"URL":              replace(`"example.com"`, `" HTTPS://Example.COM/ "`),
		"final dot":        replace("example.com", "example.com."),
		"Unicode host":     replace("xn--bcher-kva", "Bücher"),
	} {
		w.write(flagFile, text)
		r, err := w.try()
		if err != nil || !reflect.DeepEqual(r.Policy, want) || r.Notices != nil {
			t.Errorf("%s: %v, %+v", name, err, r)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add([]byte(cleanFile), false)
	f.Add([]byte(encodeUTF16(cleanFile, binary.BigEndian)), false)
	f.Add([]byte(`{"permissions":{"allow":["Edit(/a/**)","WebFetch(domain:a)"],"deny":["Read(.env)"],"defaultMode":"auto"}}`), false)
	f.Add([]byte(sandbox(`"enabled":false,/**/"ignoreViolations":{"*":["/a"]},"filesystem":{"deny":[{"path":["a"]}],"allow":["b"]}`)), false)
	f.Add([]byte(`{"network":{"deniedDomainReasons":{"a":"b"},"parentProxy":{"http":"a:1"},"allowLocalPorts":[1]}}`), true)
	w := newWorld(f, nil)
	f.Fuzz(func(t *testing.T, data []byte, srt bool) {
		l, err := readText(w.dirs, place{path: "file", scope: policy.ScopeProject, anchor: w.root, srt: srt}, data)
		if err != nil {
			equal(t, report.Escape(err.Error()), err.Error())
			return
		}
		r, err := inputs{dirs: w.dirs, layers: []*layer{l}}.merge(stateless)
		must(t, err)
		if grant := anyGrant(r.Policy); grant != "" {
			t.Fatalf("an untrusted project set %s", grant)
		}
	})
}

func FuzzHostEntry(f *testing.F) {
	for _, seed := range []string{" HTTPS://Example.COM/ ", "*.bücher.test:443", "[::1]:80", "a.test.", "*"} {
		f.Add(seed)
	}
	w := newWorld(f, nil)
	f.Fuzz(func(t *testing.T, entry string) {
		l, err := readFlags(w.dirs, Flags{AllowHosts: []string{entry}})
		if err != nil {
			return
		}
		// What is shown is what is stored, so it must read back unchanged.
		again, err := readFlags(w.dirs, Flags{AllowHosts: []string{l.changes[0].value}})
		must(t, err)
		equal(t, again.changes[0].value, l.changes[0].value)
	})
}

func TestTextCopiedFromAPage(t *testing.T) {
	w := newWorld(t, files{flagFile: `{"permissions":{"deny":["Bash(git\u00a0push\u200b *)","Read(./a\u00a0b)"]},
		"sandbox":{"excludedCommands":["docker\u00a0ps"],"network":{"deniedDomains":["\ufeffa.test\u00a0"]},
		"filesystem":{"denyWrite":["~/c\u200b","src\\keys"]}}}`})
	r := w.load()
	p := r.Policy
	equal(t, p.Commands.Deny[0].Value+"|"+p.Commands.Excluded[0].Value+"|"+hostList(p.Network.Deny), "Bash(git push *)|docker ps|a.test")
	equal(t, w.paths(p.Files.DenyRead)+"|"+w.paths(p.Files.DenyWrite[:1]), "project/a\u00a0b|home/c")
	equal(t, len(r.Notices), 2)
	contains(t, r.Notices[0], `"./a\u00a0b" holds an invisible character`)
	contains(t, r.Notices[1], "a backslash does not separate folders")
}
