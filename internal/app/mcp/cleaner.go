package mcp

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"github.com/cordon/cordon"
)

type object = map[string]any

// cleaner makes text from a sandbox fit for a model: it redacts secrets, and drops invisible characters.
type cleaner struct{ scrubber *cordon.Scrubber }

// text redacts before and after it sanitizes, as dropping a character could break a secret up or put one together.
func (c cleaner) text(text string) string {
	text = c.redact(text)
	if visible := (cordon.Sanitizer{}).Text(text); visible != text {
		return c.redact(visible)
	}
	return text
}

func (c cleaner) redact(text string) string {
	var redacted strings.Builder
	redacting := c.scrubber.Writer(&redacted)
	_, _ = io.WriteString(redacting, text)
	_ = redacting.Close()
	return redacted.String()
}

// decode cleans each string and key. The proxy encodes the result anew, so the client cannot parse it another way.
func (c cleaner) decode(data json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it is absent, or has been parsed before
	return c.value(value)
}

func (c cleaner) value(value any) any {
	switch value := value.(type) {
	case string:
		return c.text(value)
	case []any:
		for i := range value {
			value[i] = c.value(value[i])
		}
	case object:
		cleaned := make(object, len(value))
		for key, member := range value {
			cleaned[c.text(key)] = c.value(member)
		}
		return cleaned
	}
	return value
}

// encode returns nil for nil.
func encode(value any, indent string) json.RawMessage {
	if value == nil {
		return nil
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value)
	return data.Bytes()
}

// dropLookalikes removes keys that differ from a name only in case. Go's decoder, and so some clients, would take
// "Tools" for "tools".
func dropLookalikes(fields object, names ...string) {
	for key := range fields {
		for _, name := range names {
			if key != name && strings.EqualFold(key, name) {
				delete(fields, key)
			}
		}
	}
}
