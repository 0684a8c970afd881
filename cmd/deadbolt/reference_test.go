package main

import (
	"cmp"
	"encoding"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/deadbolt-sandbox/deadbolt"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain/doctor"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain/review"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/session"
)

// The schema is made from the key table, and the reference from the schema.
//go:generate go test ../../internal/config/settings -run SchemaIsUpToDate -update
//go:generate go test . -run ReferenceIsUpToDate -update

const referenceFile = "../../docs/reference.md"

var update = flag.Bool("update", false, "rewrite the generated parts of "+referenceFile)

// jsonOutputs are the types whose JSON form users get.
var jsonOutputs = []struct {
	command string
	value   reflect.Type
}{
	{"run --report FILE, one a line", reflect.TypeFor[reportLine]()},
	{"gate --dry-run --json", reflect.TypeFor[deadbolt.Decision]()},
	{"why --json", reflect.TypeFor[explain.Answers]()},
	{"log --json, one a line", reflect.TypeFor[state.Entry]()},
	{"history --json, one a line", reflect.TypeFor[changes.Entry]()},
	{"review --json", reflect.TypeFor[review.Listing]()},
	{"ps --json", reflect.TypeFor[session.Listing]()},
	{"status --json", reflect.TypeFor[explain.Status]()},
	{"doctor --json", reflect.TypeFor[doctor.Report]()},
	{"cache --json", reflect.TypeFor[cacheListing]()},
}

func TestReferenceIsUpToDate(t *testing.T) {
	have := readFile(t, referenceFile)
	want := have
	for name, text := range map[string]string{"commands": commandsPart(), "keys": keysPart(t), "json": jsonPart()} {
		start := "<!-- generated: " + name + " -->\n"
		before, rest, _ := strings.Cut(want, start)
		_, after, found := strings.Cut(rest, "<!-- end -->")
		if !found {
			t.Fatalf("%s has no part %q", referenceFile, name)
		}
		want = before + start + text + "<!-- end -->" + after
	}
	if *update {
		if err := os.WriteFile(referenceFile, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if have != want {
		t.Errorf("%s is stale; run: go generate ./cmd/deadbolt", referenceFile)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

var codeSpan = regexp.MustCompile("`[^`]*`|[*<]")

// prose keeps plain text from being read as Markdown, but for its code spans.
func prose(text string) string {
	return codeSpan.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '`' {
			return match
		}
		return `\` + match
	})
}

func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(prose(cell), "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func commandsPart() string {
	var shared cobra.Command
	new(policyFlags).register(&shared)
	var b strings.Builder
	b.WriteString("\nSeveral commands take the *rule flags*, which add to the settings:\n\n" + flagTable(shared.Flags(), nil))
	var describe func(parent *cobra.Command)
	describe = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			if cmd.IsAvailableCommand() {
				b.WriteString(commandPart(cmd, shared.Flags()))
				describe(cmd)
			}
		}
	}
	describe(rootCommand(commands))
	return b.String()
}

func commandPart(cmd *cobra.Command, shared *pflag.FlagSet) string {
	var b strings.Builder
	fmt.Fprintf(&b, "### %s\n\n    %s\n\n", cmd.CommandPath(), cmd.UseLine())
	for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
		if strings.Contains("\n"+paragraph, "\n ") {
			b.WriteString("```\n" + paragraph + "\n```\n\n")
		} else {
			b.WriteString(prose(strings.ReplaceAll(paragraph, "\n", " ")) + "\n\n")
		}
	}
	if cmd.Example != "" {
		b.WriteString("  " + strings.ReplaceAll(cmd.Example, "\n", "\n  ") + "\n\n")
	}
	takesShared := true
	shared.VisitAll(func(f *pflag.Flag) { takesShared = takesShared && cmd.Flags().Lookup(f.Name) != nil })
	if !takesShared {
		return b.String() + flagTable(cmd.NonInheritedFlags(), nil)
	}
	return b.String() + "It takes the rule flags.\n\n" + flagTable(cmd.NonInheritedFlags(), shared)
}

func flagTable(flags, except *pflag.FlagSet) string {
	var rows strings.Builder
	flags.VisitAll(func(f *pflag.Flag) {
		listedElsewhere := except != nil && except.Lookup(f.Name) != nil
		if f.Hidden || f.Name == "help" || listedElsewhere {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + value)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		rows.WriteString(row("`"+name+"`", usage))
	})
	if rows.Len() == 0 {
		return ""
	}
	return "| Flag | Effect |\n|---|---|\n" + rows.String() + "\n"
}

func keysPart(t *testing.T) string {
	var root jsonschema.Schema
	if err := json.Unmarshal([]byte(readFile(t, "../../docs/settings.schema.json")), &root); err != nil {
		t.Fatal(err)
	}
	return "\n" + section("", &root)
}

// section lists the keys of one object, and then its sections, which are the
// members that have no description.
func section(prefix string, s *jsonschema.Schema) string {
	var rows, below strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if member := s.Properties[name]; member.Description == "" {
			below.WriteString(section(prefix+name+".", member))
		} else {
			rows.WriteString(row("`"+name+"`", typeOf(member), member.Description))
		}
	}
	if rows.Len() == 0 {
		return below.String()
	}
	title := cmp.Or(strings.TrimSuffix(prefix, "."), "At the top level")
	return "### " + title + "\n\n| Key | Type | Meaning |\n|---|---|---|\n" + rows.String() + "\n" + below.String()
}

func typeOf(s *jsonschema.Schema) string {
	var choices []string
	for _, alternative := range s.AnyOf {
		choices = append(choices, typeOf(alternative))
	}
	for _, value := range s.Enum {
		choices = append(choices, fmt.Sprintf("`%q`", value))
	}
	switch {
	case choices != nil:
		return strings.Join(choices, " or ")
	case s.Items != nil:
		return "list of " + typeOf(s.Items)
	case len(s.Properties) > 0:
		return "`{" + strings.Join(slices.Sorted(maps.Keys(s.Properties)), ", ") + "}`"
	}
	return s.Type
}

func jsonPart() string {
	var b strings.Builder
	for _, output := range jsonOutputs {
		b.WriteString("\n    deadbolt " + output.command + "\n")
		for _, field := range jsonFields(output.value) {
			b.WriteString("      " + field + "\n")
		}
	}
	return b.String() + "\n"
}

func jsonFields(t reflect.Type) []string {
	var fields []string
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		if strings.HasPrefix(options, "omit") {
			name += "?"
		}
		fields = append(fields, name+jsonShape(f.Type))
	}
	return fields
}

// jsonShape describes a value, unless it is a string.
func jsonShape(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.String, t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return ""
	case t.Kind() == reflect.Pointer:
		return jsonShape(t.Elem())
	case t.Kind() == reflect.Slice:
		return ": [" + cmp.Or(strings.TrimPrefix(jsonShape(t.Elem()), ": "), "string") + "]"
	case t.Kind() == reflect.Struct:
		return ": {" + strings.Join(jsonFields(t), ", ") + "}"
	case t.Kind() == reflect.Map:
		return ": object"
	case t.Kind() == reflect.Bool:
		return ": boolean"
	}
	return ": number"
}
