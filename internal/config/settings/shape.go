package settings

import (
	"slices"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
)

// shape is the type of a value. Values are checked against it, and the JSON
// Schema is made from it.
type shape struct {
	kind     jsonc.Kind
	enum     []string // of a string
	min, max int      // of a number, which is always whole
	item     *shape   // a list's elements, or the members of an object with free names
	fields   []field  // an object's members; with neither this nor item, anything goes
	anyOf    []shape  // alternatives of different kinds, in place of all the above
}

type field struct {
	name     string
	shape    shape
	required bool
}

func boolean() shape                      { return shape{kind: jsonc.Bool} }
func text() shape                         { return shape{kind: jsonc.String} }
func oneOf(values ...string) shape        { return shape{kind: jsonc.String, enum: values} }
func integer(low, high int) shape         { return shape{kind: jsonc.Number, min: low, max: high} }
func port() shape                         { return integer(1, 65535) }
func listOf(item shape) shape             { return shape{kind: jsonc.List, item: &item} }
func mapOf(item shape) shape              { return shape{kind: jsonc.Object, item: &item} }
func object(fields ...field) shape        { return shape{kind: jsonc.Object, fields: fields} }
func either(shapes ...shape) shape        { return shape{anyOf: shapes} }
func oneOrMany(item shape) shape          { return either(item, listOf(item)) }
func optional(name string, s shape) field { return field{name, s, false} }
func required(name string, s shape) field { return field{name, s, true} }

func (s shape) String() string {
	var parts []string
	switch {
	case s.anyOf != nil:
		for _, alternative := range s.anyOf {
			parts = append(parts, alternative.String())
		}
	case s.enum != nil:
		for _, value := range s.enum {
			parts = append(parts, strconv.Quote(value))
		}
	case s.kind == jsonc.Number:
		return "a whole number from " + strconv.Itoa(s.min) + " to " + strconv.Itoa(s.max)
	default:
		return s.kind.String()
	}
	return strings.Join(parts, " or ")
}

func (s shape) holds(value int) bool { return s.min <= value && value <= s.max }

// number returns the value of a node that has passed an integer shape.
func number(n *jsonc.Node) int {
	value, err := strconv.ParseFloat(n.Text, 64)
	if err != nil || value != float64(int32(value)) {
		return -1
	}
	return int(value)
}

func (r *reader) check(n *jsonc.Node, s shape) error {
	for _, alternative := range s.anyOf {
		if alternative.kind == n.Kind {
			return r.check(n, alternative)
		}
	}
	switch {
	case s.anyOf != nil || n.Kind != s.kind:
		return r.fail(n, "expected %s, found %s", s, describe(n))
	case s.enum != nil && !slices.Contains(s.enum, n.Text):
		return r.fail(n, "expected %s, found %q", s, n.Text)
	case n.Kind == jsonc.Number && !s.holds(number(n)):
		return r.fail(n, "expected %s, found %s", s, n.Text)
	case n.Kind == jsonc.Object:
		return r.checkObject(n, s)
	}
	for _, item := range n.Items {
		if err := r.check(item, *s.item); err != nil {
			return err
		}
	}
	return nil
}

func describe(n *jsonc.Node) string {
	if n.Kind == jsonc.Bool {
		return n.Text
	}
	return n.Kind.String()
}

// checkObject refuses unknown fields: inside a rule, one may narrow or widen it.
func (r *reader) checkObject(n *jsonc.Node, s shape) error {
	seen := map[string]int{}
	for _, member := range n.Items {
		err := r.once(member, seen)
		switch i := slices.IndexFunc(s.fields, func(f field) bool { return f.name == member.Name }); {
		case err != nil, member.Kind == jsonc.Null:
		case s.item != nil:
			err = r.check(member, *s.item)
		case i >= 0:
			err = r.check(member, s.fields[i].shape)
		case s.fields != nil && !isRemark(member.Name):
			err = r.unknownField(member, s.fields)
		}
		if err != nil {
			return err
		}
	}
	for _, f := range s.fields {
		if f.required && n.Get(f.name) == nil {
			return r.fail(n, "%q is missing", f.name)
		}
	}
	return nil
}

func (r *reader) unknownField(n *jsonc.Node, fields []field) error {
	keys, names := make([]key, len(fields)), make([]string, len(fields))
	for i, f := range fields {
		keys[i].name, names[i] = f.name, f.name
	}
	if meant := suggest(n.Name, "", keys); meant != "" {
		return r.fail(n, "unknown field %q; did you mean %q?", n.Name, meant)
	}
	return r.fail(n, "unknown field %q; the fields are %s", n.Name, strings.Join(names, ", "))
}
