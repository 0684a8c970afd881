package launch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tailscale/hujson"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Document is a JSON object of which only some members are of interest.
type Document map[string]json.RawMessage

// ReadDocument reads an agent's settings file. A missing one is empty.
func ReadDocument(path string) (Document, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return ParseDocument(path, data)
}

// ParseDocument reads a file as users save it, comments included.
func ParseDocument(name string, data []byte) (Document, error) {
	plain, err := jsonc.Standardize(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a JSON object: %w", report.Escape(name), err)
	}
	d := Document{}
	if plain != nil && (json.Unmarshal(plain, &d) != nil || d == nil) {
		return nil, fmt.Errorf("%s is not a JSON object", report.Escape(name))
	}
	return d, nil
}

// Child is Member for an object that the caller may add to.
func (d Document) Child(key string) (Document, error) {
	child, err := Member[Document](d, key)
	if child == nil {
		child = Document{}
	}
	return child, err
}

// Member returns the value under key, or the zero value if there is none.
func Member[T any](d Document, key string) (value T, err error) {
	if raw := d[key]; raw != nil && json.Unmarshal(raw, &value) != nil {
		err = fmt.Errorf("%q has the wrong type", key)
	}
	return value, err
}

// Append adds to the list under key.
func Append[T any](d Document, key string, values ...T) error {
	list, err := Member[[]json.RawMessage](d, key)
	for _, value := range values {
		list = append(list, JSON(value))
	}
	d[key] = JSON(list)
	return err
}

// PatchDocument applies a JSON Patch to a settings file, and keeps its comments.
func PatchDocument(path string, patch []byte) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); len(data) == 0 {
		data = []byte("{}")
	}
	value, err := hujson.Parse(append(data, '\n'))
	if err == nil {
		err = value.Patch(patch)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", report.Escape(path), err)
	}
	return os.WriteFile(path, value.Pack(), 0o600)
}

// JSON encodes a value of a type that always can be.
func JSON[T any](value T) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// Quote makes a string that JSON and TOML read alike. It is spelt as agents spell it
// where they take a digest, with no more escapes than are needed.
func Quote(s string) string {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(s) // a string always encodes
	return string(bytes.TrimSpace(b.Bytes()))
}
