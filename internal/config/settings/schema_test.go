package settings

import (
	"bytes"
	"encoding/json"
	goflag "flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
)

const schemaFile = "../../../docs/settings.schema.json"

var update = goflag.Bool("update", false, "rewrite "+schemaFile)

// schema is the part of JSON Schema that shapes need.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        string             `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Maximum     *int               `json:"maximum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Additional  json.RawMessage    `json:"additionalProperties,omitempty"`
}

func schemaOf(t *testing.T, s shape) *schema {
	out := &schema{Enum: s.enum}
	for _, alternative := range s.anyOf {
		out.AnyOf = append(out.AnyOf, schemaOf(t, alternative))
	}
	out.Type = [...]string{"", "boolean", "integer", "string", "array", "object"}[s.kind]
	switch {
	case s.kind == jsonc.Number:
		out.Minimum, out.Maximum = &s.min, &s.max
	case s.kind == jsonc.List:
		out.Items = schemaOf(t, *s.item)
	case s.item != nil:
		var err error
		out.Additional, err = json.Marshal(schemaOf(t, *s.item))
		must(t, err)
	case s.fields != nil:
		out = closedObject()
		for _, f := range s.fields {
			out.Properties[f.name] = schemaOf(t, f.shape)
			if f.required {
				out.Required = append(out.Required, f.name)
			}
		}
	}
	return out
}

func closedObject() *schema {
	return &schema{Type: "object", Properties: map[string]*schema{}, Additional: []byte("false")}
}

// allKeys returns every key under its full name.
func allKeys() []key {
	keys := sandboxKeys()
	for i := range keys {
		keys[i].name = "sandbox." + keys[i].name
	}
	return append(slices.Concat(keys, permissionKeys()), managedRulesKey())
}

func TestSchemaIsUpToDate(t *testing.T) {
	root := closedObject()
	for _, k := range allKeys() {
		parent, names := root, strings.Split(k.name, ".")
		for _, section := range names[:len(names)-1] {
			if parent.Properties[section] == nil {
				parent.Properties[section] = closedObject()
			}
			parent = parent.Properties[section]
		}
		name := names[len(names)-1]
		if parent.Properties[name] != nil || k.doc == "" {
			t.Errorf("%s is listed twice, or has no description", k.name)
		}
		parent.Properties[name] = schemaOf(t, k.shape)
		parent.Properties[name].Description = k.doc + [...]string{"", " A project can only tighten it.", " A project cannot change it.", " Managed settings only."}[k.who]
	}
	// Other programs keep their keys in the same files.
	root.Additional, root.Properties["permissions"].Additional = nil, nil
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "deadbolt settings"

	var want bytes.Buffer
	encoder := json.NewEncoder(&want)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	must(t, encoder.Encode(root))
	if *update {
		must(t, os.WriteFile(schemaFile, want.Bytes(), 0o644))
	}
	got, err := os.ReadFile(schemaFile)
	must(t, err)
	if !bytes.Equal(got, want.Bytes()) {
		t.Errorf("%s is stale; run: go generate ./cmd/deadbolt", schemaFile)
	}
}

// An independent validator reading the published file must accept exactly the
// values whose type the reader accepts.
func TestSchemaAgreesWithTheReader(t *testing.T) {
	data, err := os.ReadFile(schemaFile)
	must(t, err)
	var published jsonschema.Schema
	must(t, json.Unmarshal(data, &published))
	validator, err := published.Resolve(nil)
	must(t, err)
	values := []string{
		`true`, `"x"`, `"deny"`, `"none"`, `0`, `5`, `5.0`, `5.5`, `65536`, `[]`, `["x"]`, `[1]`, `[["x"]]`, `{}`, `{"x":"y"}`, `{"x":["y"]}`,
		`{"http":"y"}`, `[{}]`, `[{"path":"x"}]`, `[{"path":["x"]}]`, `[{"path":"x","access":"write"}]`, `[{"path":"x","literal":1}]`,
		`[{"domain":"x"}]`, `[{"name":"X","mode":"deny"}]`,
	}
	for _, k := range allKeys() {
		for _, value := range values {
			document := value
			for _, name := range slices.Backward(strings.Split(k.name, ".")) {
				document = `{"` + name + `":` + document + `}`
			}
			var instance any
			must(t, json.Unmarshal([]byte(document), &instance))
			n, _ := jsonc.Parse([]byte(value))
			bySchema, byReader := validator.Validate(instance), new(reader).check(n, k.shape)
			if (bySchema == nil) != (byReader == nil) {
				t.Errorf("%s: the schema says %v, the reader %v", document, bySchema, byReader)
			}
		}
	}
}
