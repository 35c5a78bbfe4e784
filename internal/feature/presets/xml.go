package presets

import (
	"encoding/xml"
	"io"
	"strings"
)

// readXML reports whether one of the user's files was there, and was read into a struct.
func (s *search) readXML(name string, into any) bool {
	text := s.read(name)
	if strings.TrimSpace(text) == "" {
		return false
	}
	// Whatever a file's encoding, the names and addresses that matter are in ASCII.
	decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(text, "?")))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	decoder.Entity = xml.HTMLEntity
	if decoder.Decode(into) != nil {
		s.warn("%s is not valid XML of the shape that its tool reads; it is left out", name)
		return false
	}
	return true
}

func formatXML(value any) string {
	data, _ := xml.MarshalIndent(value, "", "  ") // it fails only for types that these files do not have
	return string(data) + "\n"
}
