package disguise

import (
	"encoding/xml"
	"errors"
	"html"
	"io"
	"strings"
)

func readXML(text string) ([]field, bool) {
	const deepest = 1000
	var t tree
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil } // it is decoded
	open := []*node{{}}
	for len(open) < deepest {
		start := int(decoder.InputOffset())
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return t.finish(open[0]), len(open[0].children) > 0
		}
		if err != nil {
			break
		}
		end, parent := int(decoder.InputOffset()), open[len(open)-1]
		switch token := token.(type) {
		case xml.StartElement:
			element := parent.add(token.Name.Local, new(node))
			t.addAttributes(element, token, text[:end], start)
			open = append(open, element)
		case xml.EndElement:
			t.fields = append(t.fields, fieldAt(label, text, start, end))
			open = open[:len(open)-1]
		case xml.CharData:
			addText(parent, fieldAt(setting, text, start, end), strings.TrimSpace(string(token)), len(open) == 1)
		case xml.ProcInst:
			t.fields = append(t.fields, fieldAt(label, text, start, end))
		case xml.Directive:
			return nil, false // it may define entities and default attributes
		}
	}
	return nil, false
}

func addText(element *node, f field, value string, isOutside bool) {
	if value == "" {
		return
	}
	if strings.HasPrefix(f.value, "<![CDATA[") {
		f.opening, f.closing = len("<![CDATA["), len("]]>")
	} else {
		f.escape = html.EscapeString
	}
	if f.value = value; isOutside {
		f.kind = opaque
	}
	if element.leaf != nil {
		// Tools join the pieces, so one could put another host after a login.
		element, f.isOdd = element.add("", new(node)), true
	}
	element.leaf = &f
}

// addAttributes reads the tag that text ends with. The parser has checked it, so its quotes pair up.
func (t *tree) addAttributes(element *node, tag xml.StartElement, text string, start int) {
	for _, attribute := range tag.Attr {
		opening := indexAnyOrEnd(text, start, `"'`)
		end := indexOrEnd(text, opening+1, text[opening:opening+1]) + 1
		f := field{start: opening, end: end, opening: 1, closing: 1, value: attribute.Value, escape: html.EscapeString}
		element.add(attribute.Name.Local, &node{leaf: &f})
		t.fields = append(t.fields, fieldAt(label, text, start, opening))
		start = end
	}
	t.fields = append(t.fields, fieldAt(label, text, start, len(text)))
}
