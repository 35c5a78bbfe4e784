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
	root                  hujson.Value
	mark, indent, lineEnd string
}

func parseDocument(text string) (*document, error) {
	const mark, deepest = "\ufeff", 10_000
	d := &document{lineEnd: "\n"}
	if rest, isMarked := strings.CutPrefix(text, mark); isMarked {
		d.mark, text = mark, rest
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
	if d.root, err = hujson.Parse([]byte(text + "\n")); err != nil { // a last comment needs a line's end
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	d.root.AfterExtra = d.root.AfterExtra[:len(d.root.AfterExtra)-1]
	top, isObject := d.root.Value.(*hujson.Object)
	if !isObject {
		return nil, errors.New("it is not a JSON object")
	} else if len(top.Members) > 0 {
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

// at returns nil if there is nothing there. Of two members with one name, the last counts.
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

// set makes the objects on the way.
func (d *document) set(value any, keys ...string) error {
	depth := len(keys)
	if old := d.at(keys...); old != nil {
		old.Value = d.encode(value, depth)
		return nil
	}
	above, last := keys[:depth-1], keys[depth-1]
	if d.get(above...) == nil {
		return d.set(object{last: value}, above...)
	}
	parent, isObject := d.at(above...).Value.(*hujson.Object)
	if !isObject {
		return fmt.Errorf("%s is not an object", strings.Join(above, "."))
	} else if len(parent.Members) == 0 && len(parent.AfterExtra) == 0 {
		parent.AfterExtra = d.newLine(depth - 1)
	}
	var comma hujson.Extra // after the last, if the file's style has one
	if count := len(parent.Members); count > 0 && parent.Members[count-1].Value.AfterExtra != nil {
		comma = hujson.Extra{}
	}
	parent.Members = append(parent.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: d.newLine(depth), Value: hujson.String(last)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: d.encode(value, depth), AfterExtra: comma},
	})
	return nil
}

// push adds to the end of a list, and makes that if there is none.
func (d *document) push(item any, keys ...string) error {
	if d.get(keys...) == nil {
		return d.set([]any{item}, keys...)
	}
	list, isList := d.at(keys...).Value.(*hujson.Array)
	if !isList {
		return fmt.Errorf("%s is not a list", strings.Join(keys, "."))
	}
	list.Elements = append(list.Elements, hujson.Value{BeforeExtra: d.newLine(len(keys) + 1), Value: d.encode(item, len(keys)+1)})
	return nil
}

// pull removes the items of a list that are unwanted.
func (d *document) pull(isUnwanted func(any) bool, keys ...string) {
	if found := d.at(keys...); found != nil {
		if list, isList := found.Value.(*hujson.Array); isList {
			hadComma := len(list.Elements) > 0 && list.Elements[len(list.Elements)-1].AfterExtra != nil
			if list.Elements = slices.DeleteFunc(list.Elements, func(item hujson.Value) bool { return isUnwanted(decode(&item)) }); len(list.Elements) > 0 {
				setComma(hadComma, &list.Elements[len(list.Elements)-1], &list.AfterExtra)
			}
		}
	}
}

// setComma says whether a value that is now the last has one after it.
func setComma(wanted bool, last *hujson.Value, closing *hujson.Extra) {
	if wanted {
		last.AfterExtra = append(hujson.Extra{}, last.AfterExtra...)
	} else {
		*closing, last.AfterExtra = slices.Concat(last.AfterExtra, *closing), nil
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

// prune removes what is empty on the way to keys, unless an earlier version had it.
func (d *document) prune(earlier *document, keys ...string) {
	for ; len(keys) > 0; keys = keys[:len(keys)-1] {
		if text, _ := json.Marshal(d.get(keys...)); earlier.at(keys...) == nil && (string(text) == "{}" || string(text) == "[]") {
			d.remove(keys...)
		}
	}
}

// restore gives a key its earlier value, if it still has Cordon's.
func (d *document) restore(earlier *document, keys ...string) {
	if !isOwn(compactJSON(d.get(keys...))) {
		return
	} else if old := earlier.at(keys...); old != nil && !isOwn(old.String()) {
		d.at(keys...).Value = old.Value
	} else {
		d.remove(keys...)
		d.prune(earlier, keys...)
	}
}
