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
	// Agent is the section for the agent that was asked for; it may be empty.
	Agent Layer
}

// Flat returns the file's settings followed by the agent's, as one layer.
func (f *File) Flat() *Layer {
	return &Layer{Source: f.Source, entries: slices.Concat(f.entries, f.Agent.entries), warnings: f.warnings}
}

// reader turns one document into a File.
type reader struct {
	*document
	base  Base
	agent string
}

// Parse reads a file in Cordon's own format.
func Parse(name string, data []byte, base Base, agent string) (*File, error) {
	r := reader{newDocument(name, data), base, agent}
	root, err := r.parseTOML()
	if err != nil {
		return nil, err
	}
	return r.cordon(root)
}

// ParseAny reads a file in Cordon's, srt's, OpenCode's or Spacebot's format,
// which it tells apart by content.
func ParseAny(name string, data []byte, base Base, agent string) (*File, error) {
	r := reader{newDocument(name, data), base, agent}
	start := bytes.TrimSpace(r.data)
	if !strings.HasPrefix(path.Ext(name), ".json") && !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("/")) {
		root, err := r.parseTOML()
		if err != nil {
			return nil, err
		}
		if isSpacebot(root) {
			return r.spacebot(root)
		}
		return r.cordon(root)
	}
	root, err := r.parseJSON()
	if err != nil {
		return nil, err
	}
	if root.get("experimental") != nil || strings.HasPrefix(path.Base(name), "opencode.json") {
		return r.openCode(root)
	}
	return r.srt(root)
}

func (r reader) newFile() *File { return &File{Layer{Source: r.file}, Layer{Source: r.file}} }

// values adds n, a value or a list of them as the key's shape has it, to layer.
// spelled is the key's name in this file.
func (r reader) values(layer *Layer, key Key, spelled string, n *node) error {
	if specs[key].shape == single {
		return r.value(layer, key, spelled, "", n)
	}
	return r.list(layer, key, spelled, "", n)
}

func (r reader) list(layer *Layer, key Key, spelled, member string, n *node) error {
	if n.kind != listKind {
		return r.errorf(n.line, "%s takes a list, not %s; put it in [ ]", spelled, n.kind)
	}
	for _, item := range n.children {
		if err := r.value(layer, key, spelled, member, item); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) value(layer *Layer, key Key, spelled, member string, n *node) error {
	if err := r.expect(n, spelled, specs[key].kinds); err != nil {
		return err
	}
	return layer.add(r.base, Entry{Key: key, Name: member, Text: n.text, Origin: r.origin(n.line)})
}

func (r reader) unknown(n *node, name string, known []string) error {
	return fmt.Errorf("%s: %w", r.origin(n.line), unknownKey(name, known))
}
