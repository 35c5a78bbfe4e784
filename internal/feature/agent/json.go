package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// object is a JSON object whose fields belong to an agent, and must be kept even if Cordon does not know them.
type object map[string]any

// child returns the object at a key, and first creates it if there is none.
func (o object) child(key string) object {
	switch found := o[key].(type) {
	case map[string]any:
		return found
	case object:
		return found
	}
	made := map[string]any{}
	o[key] = made
	return made
}

// merge lays other settings over these: tables are merged, and any other value is replaced.
func (o object) merge(other map[string]any) {
	for key, value := range other {
		switch table := value.(type) {
		case map[string]any:
			o.child(key).merge(table)
		case object:
			o.child(key).merge(table)
		default:
			o[key] = value
		}
	}
}

func asJSON(value any) string {
	data, _ := json.MarshalIndent(value, "", "  ") // the callers pass only values that JSON can hold
	return string(data) + "\n"
}

// decode is json.Unmarshal, but keeps numbers as they are written.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// quoted writes a string, or a list of strings, in the syntax that TOML and Starlark share.
func quoted(value any) string {
	data, _ := json.Marshal(value)
	return strings.ReplaceAll(string(data), "\x7f", `\u007f`)
}

// home is the real path of an agent's home, whose content is hostile.
type home string

const maxStateFile = 16 << 20

// read parses a JSON file in the home. It returns an empty object if the file is absent.
func (h home) read(name string) (object, error) {
	var data []byte
	err := hostfs.At(path.Join(string(h), name), func(file hostfs.Entry) (err error) {
		data, err = file.Read(maxStateFile)
		return err
	})
	var content object
	if hostfs.IsAbsent(err) {
		return object{}, nil
	}
	if err != nil {
		return nil, err
	}
	if err := decode(data, &content); err != nil || content == nil {
		return nil, errors.Join(errors.New(name+" is not a JSON object"), err)
	}
	return content, nil
}

// edit changes a JSON file in the home, and follows no link. A file that cannot be read counts as empty.
func (h home) edit(name string, change func(object)) error {
	content, err := h.read(name)
	if err != nil {
		content = object{}
	}
	change(content)
	return h.write(name, asJSON(content))
}

// write replaces a file in the home, and follows no link.
func (h home) write(name, text string) error {
	name = path.Join(string(h), name)
	if err := hostfs.MakeDir(path.Dir(name), 0o700); err != nil {
		return err
	}
	return hostfs.At(name, func(file hostfs.Entry) error {
		next := file.Sibling(file.Name + ".cordon")
		_ = next.RemoveAll()
		out, err := next.Create(0o600)
		if err != nil {
			return err
		}
		_, err = out.WriteString(text)
		if err = errors.Join(err, out.Close()); err != nil {
			return err
		}
		return next.MoveTo(file)
	})
}
