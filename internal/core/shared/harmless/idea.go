package harmless

import (
	"encoding/xml"
	"errors"
	"io"
	"strings"
)

const (
	ideaFiles      = `.idea/codestyles/*.xml .idea/dictionaries/*.xml .idea/encodings.xml .idea/vcs.xml`
	ideaComponents = `ProjectCodeStyleConfiguration ProjectDictionaryState Encoding VcsDirectoryMappings`

	errNotXML = reason("it does not parse as plain XML")
)

// checkIdea needs both versions to have only inert components, so that no other is added or removed.
func checkIdea(old, text string) error {
	if err := onlyInertComponents(text); err != nil {
		return err
	}
	if onlyInertComponents(old) != nil {
		return errOldUnreadable
	}
	return nil
}

func onlyInertComponents(text string) error {
	decoder := xml.NewDecoder(strings.NewReader(strings.TrimPrefix(text, byteOrderMark)))
	depth, elements := 0, 0
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && (elements > 0 || text == "") {
			return nil
		}
		if err != nil {
			return errNotXML
		}
		switch token := token.(type) {
		case xml.Directive: // an entity can read a file or a URL
			return errNotXML
		case xml.EndElement:
			depth--
		case xml.StartElement:
			depth++
			elements++
			if depth > maxDepth {
				return errTooDeep
			}
			if err := checkIdeaElement(token, depth); err != nil {
				return err
			}
		}
	}
}

func checkIdeaElement(element xml.StartElement, depth int) error {
	tag := element.Name.Local
	if element.Name.Space != "" || depth == 1 && !isListed(tag, "project component") {
		return errNotXML
	}
	for _, attribute := range element.Attr {
		if attribute.Name.Local != "name" {
			continue
		}
		isOtherComponent := tag == "component" && !isListed(attribute.Value, ideaComponents)
		// A code style can name its formatter, as in SHFMT_PATH.
		namesPath := tag == "option" && strings.HasSuffix(strings.ToLower(attribute.Value), "path")
		if isOtherComponent || namesPath {
			return aboutKey("sets", attribute.Value)
		}
	}
	return nil
}
