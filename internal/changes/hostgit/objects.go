package hostgit

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
)

// maxObject is far above any real commit or tree.
const maxObject = 32 << 20

// ErrMissing means that the repository has no sound object of that name.
var ErrMissing = errors.New("no such git object")

// Objects reads a repository's objects through one git process.
type Objects struct {
	cmd    *exec.Cmd
	cancel func()
	in     io.WriteCloser
	out    *bufio.Reader
}

// Object has been checked against its ID.
type Object struct {
	ID, Type string
	Data     []byte
}

// Commit is what matters here of a commit.
type Commit struct {
	ID, Tree string
	Parents  []string
}

// Objects starts the process.
func (g Git) Objects(gitDir string) (*Objects, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	o := &Objects{cancel: cancel}
	var out io.Reader
	var err error
	if o.cmd, err = g.command(ctx, gitDir, "cat-file", "--batch"); err == nil {
		o.in, err = o.cmd.StdinPipe()
	}
	if err == nil {
		out, err = o.cmd.StdoutPipe()
	}
	if err == nil {
		o.out, err = bufio.NewReader(out), o.cmd.Start()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return o, nil
}

// Close ends the process.
func (o *Objects) Close() {
	o.cancel()
	_ = o.cmd.Wait() // it has been killed
}

// BlobID returns the ID that a file's content has in a repository of that format.
func BlobID(format gitindex.Format, data []byte) string { return idOf(format, "blob", data) }

func idOf(format gitindex.Format, kind string, data []byte) string {
	h := format.New()
	fmt.Fprintf(h, "%s %d\x00", kind, len(data))
	h.Write(data)
	return hex.EncodeToString(h.Sum(nil))
}

// IsID reports whether text is a whole object ID, and not the one that means none.
func IsID(text string) bool {
	size := gitindex.Format(len(text) / 2)
	whole := len(text)%2 == 0 && (size == gitindex.SHA1 || size == gitindex.SHA256)
	return whole && strings.Trim(text, "0123456789abcdef") == "" && strings.Trim(text, "0") != ""
}

// Read takes an ID or the name of a ref.
func (o *Objects) Read(name string) (Object, error) {
	if _, err := io.WriteString(o.in, name+"\n"); err != nil {
		return Object{}, err
	}
	line, err := o.out.ReadString('\n')
	if err != nil {
		return Object{}, fmt.Errorf("git cat-file: %w", err)
	}
	fields := strings.Fields(line)
	if len(fields) != 3 {
		return Object{}, ErrMissing
	}
	size, err := strconv.ParseUint(fields[2], 10, 63)
	if err != nil || size > maxObject {
		o.cancel()
		return Object{}, fmt.Errorf("git object %s is too large", fields[0])
	}
	data := make([]byte, size+1)
	if _, err := io.ReadFull(o.out, data); err != nil {
		return Object{}, fmt.Errorf("git cat-file: %w", err)
	}
	object := Object{ID: fields[0], Type: fields[1], Data: data[:size]}
	sound := idOf(gitindex.Format(len(object.ID)/2), object.Type, object.Data) == object.ID
	if !sound || IsID(name) && name != object.ID {
		return Object{}, ErrMissing
	}
	return object, nil
}

// Commit reads a commit, through any tags that lead to it.
func (o *Objects) Commit(name string) (Commit, error) {
	object, err := o.Read(name)
	if err != nil {
		return Commit{}, err
	}
	c := Commit{ID: object.ID}
	header, _, _ := bytes.Cut(object.Data, []byte("\n\n"))
	for line := range strings.SplitSeq(string(header), "\n") {
		switch key, id, _ := strings.Cut(line, " "); {
		case !IsID(id):
		case key == "object" && object.Type == "tag":
			return o.Commit(id)
		case key == "tree" && c.Tree == "":
			c.Tree = id
		case key == "parent":
			c.Parents = append(c.Parents, id)
		}
	}
	if object.Type != "commit" || c.Tree == "" {
		return Commit{}, ErrMissing
	}
	return c, nil
}

// Tree reads a folder. Each entry's path is its name alone.
func (o *Objects) Tree(id string) ([]gitindex.Entry, error) {
	object, err := o.Read(id)
	if err != nil {
		return nil, err
	}
	var entries []gitindex.Entry
	for rest, size := object.Data, len(id)/2; len(rest) > 0; rest = rest[size:] {
		var head []byte
		head, rest, _ = bytes.Cut(rest, []byte{0})
		mode, name, _ := strings.Cut(string(head), " ")
		number, err := strconv.ParseUint(mode, 8, 32)
		if err != nil || len(rest) < size || object.Type != "tree" {
			return nil, ErrMissing
		}
		entries = append(entries, gitindex.Entry{Path: name, Mode: uint32(number), ID: hex.EncodeToString(rest[:size])})
	}
	return entries, nil
}
