package login

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tailscale/hujson"
)

// object is a JSON object. Its numbers are json.Number.
type object = map[string]any

// anyName, at the end of a path, stands for each name in an object.
const anyName = "*"

// maxFile is the size of the largest file that is read.
const maxFile = 64 << 20

var errNotJSON = errors.New("it is not a JSON object")

// parse reads JSON, with or without comments. Its error quotes nothing, as the text holds tokens.
func parse(text []byte) (content object, err error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return object{}, nil
	}
	if !json.Valid(text) {
		if text, err = hujson.Standardize(bytes.Clone(text)); err != nil {
			return nil, errNotJSON
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&content) != nil || content == nil {
		return nil, errNotJSON
	}
	return content, nil
}

func encode(value any) []byte {
	data, _ := json.MarshalIndent(value, "", "  ") // the callers pass only values that JSON can hold
	return append(data, '\n')
}

// splitPath splits at each dot that is not in braces.
func splitPath(dotted string) (steps []string) {
	if dotted == "" {
		return nil
	}
	start, isInBraces := 0, false
	for i := range len(dotted) {
		switch c := dotted[i]; {
		case c == '{' || c == '}':
			isInBraces = c == '{'
		case c == '.' && !isInBraces:
			steps = append(steps, dotted[start:i])
			start = i + 1
		}
	}
	return append(steps, dotted[start:])
}

func valueAt(value any, steps []string) any {
	for _, step := range steps {
		parent, _ := value.(object)
		value = parent[step]
	}
	return value
}

func objectAt(content object, steps []string) object {
	found, _ := valueAt(content, steps).(object)
	return found
}

// field returns nil for the name "".
func field(content object, name string) any {
	if name == "" {
		return nil
	}
	return valueAt(content, splitPath(name))
}

// textOf returns a field as text, with spaces between the items of a list.
func textOf(content object, name string) string {
	var words []string
	value := field(content, name)
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		if item != nil && !isNested(item) {
			words = append(words, fmt.Sprint(item))
		}
	}
	return strings.Join(words, " ")
}

// isNested reports whether a value is or contains an object.
func isNested(value any) bool {
	items, _ := value.([]any)
	_, isObject := value.(object)
	return isObject || slices.ContainsFunc(items, isNested)
}

// put sets a value, and makes the objects on its path.
func put(content object, steps []string, value any) {
	for _, step := range steps[:len(steps)-1] {
		child, isObject := content[step].(object)
		if !isObject {
			child = object{}
			content[step] = child
		}
		content = child
	}
	content[steps[len(steps)-1]] = value
}

var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{[^{}]+\}`)
})

// fill replaces each {NAME}. In {A|B|=TEXT}, the first name that has a value counts, and otherwise TEXT.
func fill(template string, lookUp func(name string) string) string {
	return reference().ReplaceAllStringFunc(template, func(found string) string {
		for name := range strings.SplitSeq(found[1:len(found)-1], "|") {
			if text, isLiteral := strings.CutPrefix(name, "="); isLiteral {
				return text
			}
			if value := lookUp(name); value != "" {
				return value
			}
		}
		return ""
	})
}

// namesIn returns the names that templates refer to.
func namesIn(templates ...string) (names []string) {
	for _, template := range templates {
		fill(template, func(name string) string {
			if name != "" {
				names = append(names, name)
			}
			return ""
		})
	}
	return names
}

func fillFrom(template string, content object) string {
	return fill(template, func(name string) string { return textOf(content, name) })
}

// placesIn returns the paths at which a file's content may have a login of this kind.
func (k *Kind) placesIn(content object) (places [][]string) {
	steps := splitPath(k.At)
	isAny := slices.Contains(steps, anyName)
	for i := range steps {
		steps[i] = fillFrom(steps[i], content)
	}
	if !isAny {
		return [][]string{steps}
	}
	parent := steps[:len(steps)-1]
	for _, name := range slices.Sorted(maps.Keys(objectAt(content, parent))) {
		places = append(places, append(slices.Clone(parent), name))
	}
	return places
}

// change is a new value for a field whose object exists.
type change struct {
	steps []string
	value any
}

// patch makes changes, and keeps every other byte of the text.
func patch(text []byte, changes []change) ([]byte, error) {
	tree, err := hujson.Parse(bytes.Clone(text))
	if err != nil {
		return nil, errNotJSON
	}
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	for _, c := range changes {
		pointer := ""
		for _, step := range c.steps {
			pointer += "/" + escape.Replace(step)
		}
		literal, _ := json.Marshal(c.value)
		if old := tree.Find(pointer); old != nil {
			old.Value = hujson.Literal(literal)
			continue
		}
		operation, _ := json.Marshal([]object{{"op": "add", "path": pointer, "value": c.value}})
		if tree.Patch(operation) != nil {
			return nil, errors.New("it no longer has the login")
		}
	}
	return tree.Pack(), nil
}
