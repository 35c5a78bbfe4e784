package policy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// MaxFileSize is the most bytes that a config file may hold.
const MaxFileSize = 1 << 20

const maxDepth = 32

// kind is a set of node types.
type kind uint8

const (
	stringKind kind = 1 << iota
	numberKind
	boolKind
	listKind
	tableKind
	otherKind
)

func (k kind) String() string {
	var names []string
	for i, name := range []string{"a string", "a number", "true or false", "a list", "a table", "null or a date"} {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// node is a value from a TOML or JSON file, with its line.
type node struct {
	kind     kind
	name     string // its key, where its parent is a table
	text     string
	line     int
	children []*node
	byName   map[string]*node
	// defined is true for a TOML table that may not be opened again.
	defined bool
}

// get returns the member at a path of keys, or nil.
func (n *node) get(names ...string) *node {
	for _, name := range names {
		if n == nil {
			return nil
		}
		n = n.byName[name]
	}
	return n
}

// document is a config file being read.
type document struct {
	file     string
	data     []byte
	newlines []int
}

func newDocument(file string, data []byte) *document {
	d := &document{file: file, data: toUTF8(data)}
	for offset, b := range d.data {
		if b == '\n' {
			d.newlines = append(d.newlines, offset)
		}
	}
	return d
}

// toUTF8 undoes what editors and shells add: a byte order mark, UTF-16, and
// other systems' line ends.
func toUTF8(data []byte) []byte {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

func (d *document) lineAt(offset int) int {
	before, _ := slices.BinarySearch(d.newlines, offset)
	return before + 1
}

func (d *document) origin(line int) string { return d.file + ":" + strconv.Itoa(line) }

func (d *document) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s: %w", d.origin(line), fmt.Errorf(format, args...))
}

func (d *document) tooDeep(line int) error {
	return d.errorf(line, "nested more than %d deep, which is the limit", maxDepth)
}

// insert adds a member to a table, and refuses a second one of that name.
func (d *document) insert(table, member *node) error {
	if first := table.byName[member.name]; first != nil {
		return d.repeated(member.line, first)
	}
	if table.byName == nil {
		table.byName = map[string]*node{}
	}
	table.byName[member.name] = member
	table.children = append(table.children, member)
	return nil
}

func (d *document) repeated(line int, first *node) error {
	return d.errorf(line, "repeated key %.80q, first on line %d; merge the two", first.name, first.line)
}

func (d *document) expect(n *node, name string, want kind) error {
	if n.kind&want == 0 {
		return d.errorf(n.line, "%s takes %s, not %s", name, want, n.kind)
	}
	return nil
}
