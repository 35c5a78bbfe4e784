package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Base is what relative paths and ~ are measured from.
type Base struct {
	Workspace string
	Home      string
	Dir       string // the current directory; only srt's format starts there
}

// Entry is one value of one key, with where it came from.
type Entry struct {
	Key    Key
	Name   string // the member, where the key is a table
	Text   string // the value as written
	Origin string // "FILE:LINE", a flag, or "default"
	// ListID numbers the allowlist that the entry belongs to. The trusted layers share list 0. An untrusted layer's
	// list gets the next number, and a request must pass every list.
	ListID int
	value  any
	// implied marks a value that Cordon chose itself.
	implied bool
	// untrusted marks a backend that an untrusted layer chose.
	untrusted bool
}

// Layer is the settings from one source.
type Layer struct {
	Source string
	// Advice tells the user how to make an untrusted layer trusted, if the usual advice does not apply.
	Advice  string
	entries []Entry
	// replaced holds the keys whose earlier values this layer drops, such as an allowlist that it sets to [].
	replaced []Key
	warnings []string
	// hint is added to the hint of each block.
	hint string
}

// Set adds one value for the key with that dotted name. A table's value is
// written NAME=VALUE.
func (l *Layer) Set(base Base, keyName, text, origin string) error {
	key, ok := keyNamed(keyName)
	if !ok {
		return fmt.Errorf("%s: %w", origin, unknownKey(keyName, keyNames()))
	}
	name := ""
	if specs[key].shape == table {
		if name, text, ok = strings.Cut(text, "="); !ok {
			return fmt.Errorf("%s: %s: %q has no \"=\"; write NAME=VALUE", origin, key, name)
		}
	}
	return l.Add(base, Entry{Key: key, Name: name, Text: text, Origin: origin})
}

// Replace makes the layer's values for a list replace those of earlier layers, instead of adding to them.
func (l *Layer) Replace(key Key) { l.replaced = append(l.replaced, key) }

// CheckKey returns an error, with a suggestion, if no key has that dotted name.
func CheckKey(name string) error {
	if _, known := keyNamed(name); !known {
		return unknownKey(name, keyNames())
	}
	return nil
}

// Entries returns the layer's values, in the order that they were added.
func (l *Layer) Entries() []Entry { return slices.Clone(l.entries) }

// Warn adds a warning, which a policy takes over with the layer.
func (l *Layer) Warn(warning string) { l.warnings = append(l.warnings, warning) }

// SetHint sets advice to add to every block. It counts only in a trusted layer.
func (l *Layer) SetHint(hint string) { l.hint = hint }

// ReopenGrants makes the layer's read and write grants exceptions to its own filesystem.deny_read, as srt's
// format asks. The denials of other layers still hold.
func (l *Layer) ReopenGrants() {
	var granted []Path
	for _, entry := range l.entries {
		if entry.Key == Read || entry.Key == Write {
			granted = append(granted, entry.Path())
		}
	}
	for i, entry := range l.entries {
		if entry.Key == DenyRead {
			denied := entry.Path()
			denied.except = &granted
			l.entries[i].value = denied
		}
	}
}

// Add checks and parses the entry's Name and Text, and adds it.
func (l *Layer) Add(base Base, entry Entry) (err error) {
	if entry.value, err = parseValue(base, entry); err != nil {
		return fmt.Errorf("%s: %s: %w", entry.Origin, entry.Key, err)
	}
	l.entries = append(l.entries, entry)
	// A name may really have such a space, so both readings are denied.
	if meant := withoutStraySpaces(entry); meant != entry.Text {
		entry.Text = meant
		return l.Add(base, entry)
	}
	return nil
}

// maxValue is the kernel's limit on one argument or variable.
const maxValue = 128 << 10

func parseValue(base Base, entry Entry) (any, error) {
	spec := &specs[entry.Key]
	switch {
	case len(entry.Name)+len(entry.Text) >= maxValue:
		return nil, errors.New("the value is over the limit of 128 KiB")
	case strings.ContainsRune(entry.Name+entry.Text, 0):
		return nil, errors.New("the value holds a NUL character; remove it")
	case spec.class != toggle:
		return spec.parse(base, entry.Name, entry.Text)
	}
	safety := slices.Index(spec.safety, entry.Text)
	if safety < 0 {
		return nil, notOneOf(entry.Text, spec.safety)
	}
	return float64(safety), nil
}

func (l *Layer) has(key Key) bool {
	return slices.ContainsFunc(l.entries, func(e Entry) bool { return e.Key == key })
}

// number returns the value of a quantity, the safety of a toggle, or the rank of a backend.
func (e Entry) number() float64 {
	value, _ := e.value.(float64)
	return value
}

// Path returns the pattern of an entry whose key lists paths.
func (e Entry) Path() Path {
	path, _ := e.value.(Path)
	return path
}
