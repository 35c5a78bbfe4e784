package agent

// The TOML library's errors name Go's types, and no line of the user's file. So a user's profile is checked first.

import (
	"reflect"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/agent/provider"
)

// checkShape returns an error unless a part of a user's profile fits a field's type. name is its dotted key.
func checkShape(r policy.Reader, name string, n *policy.Node, want reflect.Type) error {
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	kinds := map[reflect.Kind]policy.Kind{
		reflect.String: policy.StringKind, reflect.Bool: policy.BoolKind, reflect.Int: policy.NumberKind,
		reflect.Slice: policy.ListKind, reflect.Map: policy.TableKind, reflect.Struct: policy.TableKind,
	}
	kind, isFixed := kinds[want.Kind()]
	if !isFixed || (want == reflect.TypeFor[provider.List]() && n.Kind == policy.StringKind) {
		return nil
	}
	if err := r.Expect(n, name, kind); err != nil {
		return err
	}
	for _, child := range n.Children {
		key := name
		if kind == policy.TableKind {
			key += "." + child.Name
		}
		inner, known := fieldNamed(want, child.Name)
		if inner == nil {
			for i := range known {
				known[i] = name + "." + known[i]
			}
			return r.UnknownKey(child, key, known)
		}
		if err := checkShape(r, key, child, inner); err != nil {
			return err
		}
	}
	return nil
}

// fieldNamed returns the type of a member of a struct, map or slice. If there is none, it returns the keys that exist.
func fieldNamed(parent reflect.Type, key string) (found reflect.Type, known []string) {
	if parent.Kind() != reflect.Struct {
		return parent.Elem(), nil
	}
	for _, field := range reflect.VisibleFields(parent) {
		switch tag := field.Tag.Get("toml"); tag {
		case "", "-":
		case key:
			return field.Type, nil
		default:
			known = append(known, tag)
		}
	}
	return nil, known
}

// valueOf returns a node as the TOML library would have decoded it.
func valueOf(n *policy.Node) any {
	switch n.Kind {
	case policy.BoolKind:
		return n.Text == "true"
	case policy.NumberKind:
		if whole, err := strconv.ParseInt(n.Text, 10, 64); err == nil {
			return whole
		}
		number, _ := strconv.ParseFloat(n.Text, 64)
		return number
	case policy.ListKind:
		list := []any{}
		for _, item := range n.Children {
			list = append(list, valueOf(item))
		}
		return list
	case policy.TableKind:
		table := map[string]any{}
		for _, member := range n.Children {
			table[member.Name] = valueOf(member)
		}
		return table
	default:
		return n.Text
	}
}
