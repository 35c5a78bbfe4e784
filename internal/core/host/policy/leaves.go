package policy

import "path"

// Leaf is one setting of any JSON or TOML file. A list of plain values is one leaf.
type Leaf struct {
	// Keys leads to it from the top. An item of a list has "" as its key.
	Keys   []string
	Values []string
	IsList bool
}

// Leaves returns a file's settings in order. Its name says which format it has.
func Leaves(name string, data []byte) ([]Leaf, error) {
	d := newDocument(name, data)
	parse := d.parseJSON
	if path.Ext(name) == ".toml" {
		parse = d.parseTOML
	}
	root, err := parse()
	if err != nil {
		return nil, err
	}
	return root.appendLeaves(nil, nil), nil
}

func (n *node) appendLeaves(leaves []Leaf, keys []string) []Leaf {
	if n.kind&(listKind|tableKind) == 0 {
		return append(leaves, Leaf{Keys: keys, Values: []string{n.text}})
	}
	list := Leaf{Keys: keys, IsList: true}
	for _, child := range n.children {
		if n.kind == listKind && child.kind&(listKind|tableKind) == 0 {
			list.Values = append(list.Values, child.text)
		} else {
			leaves = child.appendLeaves(leaves, append(keys[:len(keys):len(keys)], child.name))
		}
	}
	if len(list.Values) > 0 || (n.kind == listKind && len(n.children) == 0) {
		leaves = append(leaves, list)
	}
	return leaves
}
