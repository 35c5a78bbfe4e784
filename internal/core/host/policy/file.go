package policy

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
)

// File is a parsed config file.
type File struct {
	Layer
	// Agent is the section for the agent that was asked for. It may be empty.
	Agent Layer
	// Profile is the rest of that section.
	Profile Profile
}

// Flat returns the file's settings followed by the agent's, as one layer.
func (f *File) Flat() *Layer {
	return &Layer{Source: f.Source, entries: slices.Concat(f.entries, f.Agent.entries), warnings: f.warnings}
}

// Parser reads a config file in some format. It returns nil for a file that holds no policy.
type Parser func(name string, data []byte, base Base, agent string) (*File, error)

// Parse is the Parser for Cordon's own format.
func Parse(name string, data []byte, base Base, agent string) (*File, error) {
	r := Reader{NewDocument(name, data), base, agent}
	root, err := r.ParseTOML()
	if err != nil {
		return nil, err
	}
	return r.ownFormat(root)
}

// IsJSON reports whether the file's name or first character says that it is JSON.
func (d *Document) IsJSON() bool {
	start := bytes.TrimSpace(d.Data)
	return strings.HasPrefix(path.Ext(d.File), ".json") ||
		bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("/"))
}

// IsForeign reports whether the file is another tool's: JSON, or TOML with Spacebot's [[agents]] or
// [agents.sandbox]. Parse would misread the last as the section of an agent named "sandbox".
func (d *Document) IsForeign() bool {
	if d.IsJSON() {
		return true
	}
	root, err := d.ParseTOML()
	if err != nil {
		return false
	}
	agents := root.Get("agents")
	return agents != nil && (agents.Kind == ListKind || agents.Get("sandbox") != nil)
}

// Reader turns the Nodes of one document into the entries of a File. Every format is read through it.
type Reader struct {
	*Document
	Base Base
	// Agent picks the section to keep. It may be "".
	Agent string
}

// NewFile returns an empty File for the document.
func (r Reader) NewFile() *File {
	return &File{Layer{Source: r.File}, Layer{Source: r.File}, Profile{Reader: r}}
}

// AddValues adds n to layer: one value, or a list if the key takes a list. spelled is the key's name in this file.
func (r Reader) AddValues(layer *Layer, key Key, spelled string, n *Node) error {
	if specs[key].shape == single {
		return r.addValue(layer, key, spelled, "", n)
	}
	return r.addList(layer, key, spelled, "", n)
}

func (r Reader) addList(layer *Layer, key Key, spelled, member string, n *Node) error {
	if n.Kind != ListKind {
		return r.Errorf(n.Line, "%s takes a list, not %s; put it in [ ]", spelled, n.Kind)
	}
	for _, item := range n.Children {
		if err := r.addValue(layer, key, spelled, member, item); err != nil {
			return err
		}
	}
	return nil
}

func (r Reader) addValue(layer *Layer, key Key, spelled, member string, n *Node) error {
	if err := r.Expect(n, spelled, specs[key].kinds); err != nil {
		return err
	}
	return layer.Add(r.Base, Entry{Key: key, Name: member, Text: n.Text, Origin: r.Origin(n.Line)})
}

// EachMember checks that a node is a table, and visits its members until one fails.
func (r Reader) EachMember(name string, table *Node, visit func(*Node) error) error {
	if err := r.Expect(table, name, TableKind); err != nil {
		return err
	}
	for _, member := range table.Children {
		if err := visit(member); err != nil {
			return err
		}
	}
	return nil
}

// UnknownKey returns the error for a key that is not among the known ones, with a suggestion.
func (r Reader) UnknownKey(n *Node, name string, known []string) error {
	return fmt.Errorf("%s: %w", r.Origin(n.Line), unknownKey(name, known))
}
