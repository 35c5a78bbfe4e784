package login

// Some agents keep their logins in a list. The rest of this package sees that as an object, by the items' names.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
)

// list is a file with a list, whose items are named by the field key.
type list struct {
	file
	key string
}

func (l list) read() ([]byte, error) {
	text, err := l.file.read()
	if err != nil {
		return nil, err
	}
	content, err := parseAs(l.key, text)
	return encode(content), err
}

// write changes the items that the text names, and keeps the others and the order.
func (l list) write(text []byte) error {
	old, err := l.file.read()
	if err != nil {
		return err
	}
	items, err := parseItems(old)
	content, textErr := parse(text)
	if err := cmp.Or(err, textErr); err != nil {
		return err
	}
	for i, item := range items {
		if changed := objectAt(content, []string{textOf(item, l.key)}); changed != nil {
			items[i] = changed
		}
	}
	return l.file.write(encode(items))
}

func parseItems(text []byte) (items []object, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if len(bytes.TrimSpace(text)) > 0 && decoder.Decode(&items) != nil {
		return nil, errors.New("it is not a JSON list of objects")
	}
	return items, nil
}

// parseAs reads a list whose items are named by the field key, or an object if key is "".
func parseAs(key string, text []byte) (object, error) {
	if key == "" {
		return parse(text)
	}
	items, err := parseItems(text)
	content := object{}
	for _, item := range items {
		content[textOf(item, key)] = item
	}
	return content, err
}

// encodeAs is the reverse of parseAs.
func encodeAs(key string, content object) []byte {
	if key == "" {
		return encode(content)
	}
	items := []any{}
	for _, name := range slices.Sorted(maps.Keys(content)) {
		items = append(items, content[name])
	}
	return encode(items)
}
