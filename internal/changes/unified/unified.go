// Package unified writes changes to files as git does, so that `git apply`
// accepts them.
package unified

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// File is one side of a change. The content of a symbolic link is its target.
type File struct {
	Path string // relative, with slashes
	Mode fs.FileMode
	Data []byte
}

// Style says who reads a diff. The zero value is for `git apply`.
type Style struct {
	// Terminal escapes control characters, and leaves out binary content.
	Terminal bool
	Color    bool

	// Text takes no content for binary.
	Text bool
}

// Write writes the change from before to after. Nil stands for no file, and two
// paths for a rename. It writes nothing if git would see no difference.
func Write(w io.Writer, before, after *File, style Style) error {
	p := printer{Style: style}
	if before != nil && after != nil && before.Mode.Type() != after.Mode.Type() {
		p.change(before, nil)
		before = nil
	}
	p.change(before, after)
	_, err := p.out.WriteTo(w)
	return err
}

// Count returns the lines that a change adds and removes. Binary content has none.
func Count(before, after []byte) (added, removed int, binary bool) {
	if isBinary(before) || isBinary(after) {
		return 0, 0, true
	}
	for line := range bytes.Lines(hunks(before, after)) {
		switch line[0] {
		case '+':
			added++
		case '-':
			removed++
		}
	}
	return added, removed, false
}

// isBinary is git's test: a NUL near the start.
func isBinary(data []byte) bool { return bytes.IndexByte(data[:min(len(data), 8000)], 0) >= 0 }

func hunks(before, after []byte) []byte {
	text := diff.Diff("a", before, "b", after)
	return text[max(0, bytes.Index(text, []byte("@@"))):]
}

func gitMode(f *File) string {
	switch {
	case f.Mode&fs.ModeSymlink != 0:
		return "120000"
	case f.Mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// The colours, as SGR parameters.
const (
	plain = ""
	bold  = "1"
	red   = "31"
	green = "32"
	cyan  = "36"
)

type printer struct {
	Style
	out bytes.Buffer
}

func (p *printer) line(color, text string) {
	if p.Terminal {
		cells := strings.Split(text, "\t")
		for i, cell := range cells {
			cells[i] = report.Escape(cell)
		}
		text = strings.Join(cells, "\t")
	}
	if p.Color && color != plain {
		text = "\x1b[" + color + "m" + text + "\x1b[m"
	}
	p.out.WriteString(text)
	p.out.WriteByte('\n')
}

func (p *printer) change(before, after *File) {
	oldName, newName := "/dev/null", "/dev/null"
	var header []string
	switch {
	case before == nil && after == nil:
		return
	case before == nil:
		newName, header = quote("b/"+after.Path), []string{"new file mode " + gitMode(after)}
		before = &File{Path: after.Path}
	case after == nil:
		oldName, header = quote("a/"+before.Path), []string{"deleted file mode " + gitMode(before)}
		after = &File{Path: before.Path}
	default:
		oldName, newName = quote("a/"+before.Path), quote("b/"+after.Path)
		if gitMode(before) != gitMode(after) {
			header = append(header, "old mode "+gitMode(before), "new mode "+gitMode(after))
		}
		if before.Path != after.Path {
			header = append(header, "rename from "+quote(before.Path), "rename to "+quote(after.Path))
		}
	}
	same := bytes.Equal(before.Data, after.Data)
	if same && header == nil {
		return
	}
	p.line(bold, "diff --git "+quote("a/"+before.Path)+" "+quote("b/"+after.Path))
	for _, line := range header {
		p.line(bold, line)
	}
	switch {
	case same:
	case p.Text, !isBinary(before.Data) && !isBinary(after.Data):
		p.text(oldName, newName, hunks(before.Data, after.Data))
	case p.Terminal:
		p.line(plain, "Binary files "+oldName+" and "+newName+" differ")
	default:
		p.line(bold, "index "+blobID(oldName, before.Data)+".."+blobID(newName, after.Data))
		p.line(plain, "GIT binary patch")
		p.literal(after.Data)
		p.literal(before.Data)
	}
}

func (p *printer) text(oldName, newName string, hunks []byte) {
	for _, name := range [...]string{"--- " + oldName, "+++ " + newName} {
		if strings.Contains(name[len("--- "):], " ") {
			name += "\t" // or patch(1) would end the name at the space
		}
		p.line(bold, name)
	}
	colors := map[byte]string{'@': cyan, '-': red, '+': green}
	for line := range bytes.Lines(hunks) {
		p.line(colors[line[0]], string(line[:len(line)-1]))
	}
}

// quote spells a path in C's notation where git would.
func quote(path string) string {
	var b strings.Builder
	for _, c := range []byte(path) {
		switch {
		case c == '"' || c == '\\':
			b.WriteString(`\` + string(c))
		case c < ' ' || c > '~':
			fmt.Fprintf(&b, `\%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	if b.Len() == len(path) {
		return path
	}
	return `"` + b.String() + `"`
}
