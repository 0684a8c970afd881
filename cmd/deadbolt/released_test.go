package main

import (
	"cmp"
	"encoding"
	"encoding/json"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const releasedFile = "testdata/released.txt"

var recordRelease = flag.Bool("release", false, "rewrite "+releasedFile+", which makes a promise of all that is offered now")

// Programs and scripts that were written for a release may use any line of its list.
func TestWhatWasReleasedIsStillOffered(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(readFile(t, "../../docs/settings.schema.json")), &schema); err != nil {
		t.Fatal(err)
	}
	offered := slices.Concat(listAPI(t), listCommand(rootCommand(commands)), listKeys("key ", &schema))
	for name := range links {
		offered = append(offered, "link "+name)
	}
	for _, output := range jsonOutputs {
		offered = append(offered, listJSON("json "+strings.Fields(output.command)[0]+" ", output.value)...)
	}
	slices.Sort(offered)
	for line := range strings.Lines(readFile(t, releasedFile)) {
		if _, found := slices.BinarySearch(offered, strings.TrimSpace(line)); !found {
			t.Errorf("removed or changed since the last release: %s", line)
		}
	}
	if *recordRelease && !t.Failed() {
		if err := os.WriteFile(releasedFile, []byte(strings.Join(slices.Compact(offered), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func listAPI(t *testing.T) (lines []string) {
	library, err := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f={{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	}).Import("github.com/deadbolt-sandbox/deadbolt")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range library.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := library.Scope().Lookup(name).(type) {
		case *types.TypeName:
			lines = append(lines, listType("api "+name, object.Type())...)
		case *types.Const:
			lines = append(lines, fmt.Sprintf("api %s %s = %s", name, spell(object.Type()), object.Val()))
		default:
			lines = append(lines, "api "+name+" "+spell(object.Type()))
		}
	}
	return lines
}

func listType(prefix string, t types.Type) (lines []string) {
	if types.Comparable(t) {
		lines = append(lines, prefix+" is comparable")
	}
	if members, ok := t.Underlying().(*types.Struct); ok {
		for field := range members.Fields() {
			if field.Exported() {
				lines = append(lines, prefix+"."+field.Name()+" "+spell(field.Type()))
			}
		}
	} else {
		lines = append(lines, prefix+" "+spell(t.Underlying()))
	}
	for receiver, of := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				lines = append(lines, fmt.Sprintf("%s.%s %s on a %s", prefix, method.Obj().Name(), spell(method.Type()), receiver))
			}
		}
	}
	return lines
}

// spell leaves out the names of parameters, which no caller depends on.
func spell(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		unnamed := func(list *types.Tuple) *types.Tuple {
			var vars []*types.Var
			for v := range list.Variables() {
				vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
			}
			return types.NewTuple(vars...)
		}
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}

func listCommand(cmd *cobra.Command) []string {
	lines := []string{"command " + cmd.CommandPath()}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		prefix := "flag " + cmd.CommandPath() + " --" + f.Name
		lines = append(lines, fmt.Sprintf("%s %s, by default %q", prefix, f.Value.Type(), f.DefValue))
		if f.Shorthand != "" {
			lines = append(lines, prefix+" is -"+f.Shorthand)
		}
	})
	for _, below := range cmd.Commands() {
		if below.IsAvailableCommand() {
			lines = append(lines, listCommand(below)...)
		}
	}
	return lines
}

func listKeys(prefix string, s *jsonschema.Schema) (lines []string) {
	for _, alternative := range s.AnyOf {
		lines = append(lines, listKeys(prefix, alternative)...)
	}
	for _, value := range s.Enum {
		lines = append(lines, fmt.Sprintf("%s = %v", prefix, value))
	}
	for name, member := range s.Properties {
		lines = append(lines, listKeys(prefix+"."+name, member)...)
	}
	if s.Items != nil {
		lines = append(lines, listKeys(prefix+"[]", s.Items)...)
	}
	if lines == nil {
		lines = []string{prefix + " " + cmp.Or(s.Type, "any")}
	}
	return lines
}

func listJSON(prefix string, t reflect.Type) (lines []string) {
	switch {
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{prefix + " string"}
	case t.Kind() == reflect.Pointer:
		return listJSON(prefix, t.Elem())
	case t.Kind() == reflect.Slice:
		return listJSON(prefix+"[]", t.Elem())
	case t.Kind() != reflect.Struct:
		return []string{prefix + " " + cmp.Or(strings.TrimPrefix(jsonShape(t), ": "), "string")}
	}
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		lines = append(lines, listJSON(prefix+"."+name, f.Type)...)
		if !strings.HasPrefix(options, "omit") {
			lines = append(lines, prefix+"."+name+" is always there")
		}
	}
	return lines
}
