package wrap

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

type object = map[string]any

// document is a JSON file that keeps its comments, its order and its layout through a change.
type document struct {
	root hujson.Value
	// mark is the byte order mark, if the file has one.
	mark            string
	indent, lineEnd string
}

func parseDocument(text string) (*document, error) {
	const mark, deepest = "\ufeff", 10_000
	d := &document{lineEnd: "\n"}
	if rest, isMarked := strings.CutPrefix(text, mark); isMarked {
		d.mark = mark
		text = rest
	}
	if strings.Contains(text, "\r\n") {
		d.lineEnd = "\r\n"
	}
	if strings.TrimSpace(text) == "" {
		text = "{}" + d.lineEnd
	} else if strings.Count(text, "[")+strings.Count(text, "{") > deepest {
		return nil, fmt.Errorf("it has over %d lists and objects", deepest)
	}
	var err error
	// A comment on the last line needs a line end. The one that is added here is taken off again.
	if d.root, err = hujson.Parse([]byte(text + "\n")); err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	d.root.AfterExtra = d.root.AfterExtra[:len(d.root.AfterExtra)-1]
	top, isObject := d.root.Value.(*hujson.Object)
	if !isObject {
		return nil, errors.New("it is not a JSON object")
	}
	if len(top.Members) > 0 {
		before := string(top.Members[0].Name.BeforeExtra)
		d.indent = before[len(strings.TrimRight(before, " \t")):]
	}
	d.indent = cmp.Or(d.indent, "  ")
	return d, nil
}

func (d *document) String() string { return d.mark + d.root.String() }

func isNamed(key string) func(hujson.ObjectMember) bool {
	return func(m hujson.ObjectMember) bool {
		name, _ := m.Name.Value.(hujson.Literal)
		return name.String() == key
	}
}

// at returns the value under a path of keys, or nil. Of two members with the same name, the last counts.
func (d *document) at(keys ...string) *hujson.Value {
	found := &d.root
	for _, key := range keys {
		parent, _ := found.Value.(*hujson.Object)
		found = nil
		for i := 0; parent != nil && i < len(parent.Members); i++ {
			if isNamed(key)(parent.Members[i]) {
				found = &parent.Members[i].Value
			}
		}
		if found == nil {
			return nil
		}
	}
	return found
}

func decode(value *hujson.Value) (decoded any) {
	if value != nil {
		plain := value.Clone()
		plain.Standardize()
		_ = json.Unmarshal(plain.Pack(), &decoded)
	}
	return decoded
}

func (d *document) get(keys ...string) any { return decode(d.at(keys...)) }

func (d *document) newLine(depth int) hujson.Extra {
	return hujson.Extra(d.lineEnd + strings.Repeat(d.indent, depth))
}

func (d *document) encode(value any, depth int) hujson.ValueTrimmed {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(strings.Repeat(d.indent, depth), d.indent)
	_ = encoder.Encode(value)
	parsed, _ := hujson.Parse([]byte(strings.ReplaceAll(text.String(), "\n", d.lineEnd)))
	return parsed.Value
}

// set gives a value to a path of keys, and makes any missing objects on the way.
func (d *document) set(value any, keys ...string) error {
	depth := len(keys)
	if old := d.at(keys...); old != nil {
		old.Value = d.encode(value, depth)
		return nil
	}
	above := keys[:depth-1]
	last := keys[depth-1]
	if d.get(above...) == nil {
		return d.set(object{last: value}, above...)
	}
	parent, isObject := d.at(above...).Value.(*hujson.Object)
	if !isObject {
		return fmt.Errorf("%s is not an object", strings.Join(above, "."))
	}
	if len(parent.Members) == 0 && len(parent.AfterExtra) == 0 {
		parent.AfterExtra = d.newLine(depth - 1)
	}
	var comma hujson.Extra // a trailing comma, if the file's style has one
	if count := len(parent.Members); count > 0 && parent.Members[count-1].Value.AfterExtra != nil {
		comma = hujson.Extra{}
	}
	parent.Members = append(parent.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: d.newLine(depth), Value: hujson.String(last)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: d.encode(value, depth), AfterExtra: comma},
	})
	return nil
}

// push adds an item to the end of a list, and makes the list if there is none.
func (d *document) push(item any, keys ...string) error {
	if d.get(keys...) == nil {
		return d.set([]any{item}, keys...)
	}
	list, isList := d.at(keys...).Value.(*hujson.Array)
	if !isList {
		return fmt.Errorf("%s is not a list", strings.Join(keys, "."))
	}
	depth := len(keys) + 1
	list.Elements = append(list.Elements, hujson.Value{BeforeExtra: d.newLine(depth), Value: d.encode(item, depth)})
	return nil
}

// pull removes the unwanted items from a list.
func (d *document) pull(isUnwanted func(any) bool, keys ...string) {
	found := d.at(keys...)
	if found == nil {
		return
	}
	list, isList := found.Value.(*hujson.Array)
	if !isList {
		return
	}
	hadComma := len(list.Elements) > 0 && list.Elements[len(list.Elements)-1].AfterExtra != nil
	list.Elements = slices.DeleteFunc(list.Elements, func(item hujson.Value) bool { return isUnwanted(decode(&item)) })
	if len(list.Elements) > 0 {
		setComma(hadComma, &list.Elements[len(list.Elements)-1], &list.AfterExtra)
	}
}

// setComma adds or removes the trailing comma after a value that has become the last.
func setComma(wanted bool, last *hujson.Value, closing *hujson.Extra) {
	if wanted {
		last.AfterExtra = append(hujson.Extra{}, last.AfterExtra...)
	} else {
		*closing = slices.Concat(last.AfterExtra, *closing)
		last.AfterExtra = nil
	}
}

func (d *document) remove(keys ...string) {
	if d.at(keys...) == nil {
		return
	}
	parent, _ := d.at(keys[:len(keys)-1]...).Value.(*hujson.Object)
	hadComma := parent.Members[len(parent.Members)-1].Value.AfterExtra != nil
	if parent.Members = slices.DeleteFunc(parent.Members, isNamed(keys[len(keys)-1])); len(parent.Members) > 0 {
		setComma(hadComma, &parent.Members[len(parent.Members)-1].Value, &parent.AfterExtra)
	}
}

// prune removes the empty objects and lists along a path of keys, unless the earlier document had them.
func (d *document) prune(earlier *document, keys ...string) {
	for ; len(keys) > 0; keys = keys[:len(keys)-1] {
		text, _ := json.Marshal(d.get(keys...))
		isEmpty := string(text) == "{}" || string(text) == "[]"
		if isEmpty && earlier.at(keys...) == nil {
			d.remove(keys...)
		}
	}
}

// restore gives a key its earlier value, if it still has the value that Cordon set.
func (d *document) restore(earlier *document, keys ...string) {
	if !isOwn(compactJSON(d.get(keys...))) {
		return
	}
	if old := earlier.at(keys...); old != nil && !isOwn(old.String()) {
		d.at(keys...).Value = old.Value
	} else {
		d.remove(keys...)
		d.prune(earlier, keys...)
	}
}
