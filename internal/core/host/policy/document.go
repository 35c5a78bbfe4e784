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

// MaxDepth is how deeply the tables and lists of a config file may nest.
const MaxDepth = 32

// Kind is the type of a Node, or a set of such types.
type Kind uint8

// The types of a Node.
const (
	StringKind Kind = 1 << iota
	NumberKind
	BoolKind
	ListKind
	TableKind
	OtherKind // null or a date
)

func (k Kind) String() string {
	var names []string
	for i, name := range []string{"a string", "a number", "true or false", "a list", "a table", "null or a date"} {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// Node is a value from a TOML or JSON file, with its line.
type Node struct {
	Kind     Kind
	Name     string // its key, if its parent is a table
	Text     string
	Line     int
	Children []*Node

	byName map[string]*Node
	// defined is true for a TOML table that may not be opened again.
	defined bool
}

// Get returns the member at a path of keys, or nil.
func (n *Node) Get(names ...string) *Node {
	for _, name := range names {
		if n == nil {
			return nil
		}
		n = n.byName[name]
	}
	return n
}

// Document is the text of a config file. Its methods build the file's tree of Nodes, and make errors
// that name a line.
type Document struct {
	File string
	// Data is UTF-8, with "\n" for line ends.
	Data []byte

	newlines []int // the offset of each
}

// NewDocument takes a file's bytes as an editor saved them.
func NewDocument(file string, data []byte) *Document {
	d := &Document{File: file, Data: toUTF8(data)}
	for offset, b := range d.Data {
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
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

// LineAt returns the number of the line that holds an offset of Data.
func (d *Document) LineAt(offset int) int {
	before, _ := slices.BinarySearch(d.newlines, offset)
	return before + 1
}

// Origin returns "FILE:LINE".
func (d *Document) Origin(line int) string { return d.File + ":" + strconv.Itoa(line) }

// Errorf returns an error that starts with the file and the line.
func (d *Document) Errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s: %w", d.Origin(line), fmt.Errorf(format, args...))
}

// TooDeep returns the error for nesting beyond MaxDepth.
func (d *Document) TooDeep(line int) error {
	return d.Errorf(line, "nested more than %d deep, which is the limit", MaxDepth)
}

// Insert adds a member to a table. A repeated name is an error.
func (d *Document) Insert(table, member *Node) error {
	if first := table.byName[member.Name]; first != nil {
		return d.repeated(member.Line, first)
	}
	if table.byName == nil {
		table.byName = map[string]*Node{}
	}
	table.byName[member.Name] = member
	table.Children = append(table.Children, member)
	return nil
}

func (d *Document) repeated(line int, first *Node) error {
	return d.Errorf(line, "repeated key %.80q, first on line %d; merge the two", first.Name, first.Line)
}

// Expect returns an error unless n is of a wanted kind. name is what the error calls n.
func (d *Document) Expect(n *Node, name string, want Kind) error {
	if n.Kind&want == 0 {
		return d.Errorf(n.Line, "%s takes %s, not %s", name, want, n.Kind)
	}
	return nil
}
