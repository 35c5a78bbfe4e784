package policy

// Leaf is one setting of any JSON or TOML file. A list of plain values is one leaf.
type Leaf struct {
	// Keys is the path from the top of the file. An item of a list has "" as its key.
	Keys   []string
	Values []string
	IsList bool
}

// Leaves returns the settings beneath n, in the file's order.
func (n *Node) Leaves() []Leaf { return n.appendLeaves(nil, nil) }

func (n *Node) appendLeaves(leaves []Leaf, keys []string) []Leaf {
	if n.Kind&(ListKind|TableKind) == 0 {
		return append(leaves, Leaf{Keys: keys, Values: []string{n.Text}})
	}
	list := Leaf{Keys: keys, IsList: true}
	for _, child := range n.Children {
		if n.Kind == ListKind && child.Kind&(ListKind|TableKind) == 0 {
			list.Values = append(list.Values, child.Text)
		} else {
			leaves = child.appendLeaves(leaves, append(keys[:len(keys):len(keys)], child.Name))
		}
	}
	if len(list.Values) > 0 || (n.Kind == ListKind && len(n.Children) == 0) {
		leaves = append(leaves, list)
	}
	return leaves
}
