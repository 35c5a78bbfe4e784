package disguise

import "strings"

// hclReader reads the part of HCL that a file of variables may use: literals, lists, objects and blocks. HCL's own
// parser would bring a type system with it, and the time to set that up at each start.
type hclReader struct {
	tree
	text  string
	at    int
	isBad bool
}

func readHCL(text string) ([]field, bool) {
	r := hclReader{text: text}
	root := r.members(0, 0)
	if r.isBad {
		return nil, false
	}
	return r.finish(root), true
}

// peek skips white space, commas and comments. It returns the next byte, or 0 at the end.
func (r *hclReader) peek() byte {
	for r.at < len(r.text) {
		switch rest := r.text[r.at:]; {
		case strings.IndexByte(" \t\n,", rest[0]) >= 0:
			r.at++
		case rest[0] == '#' || strings.HasPrefix(rest, "//"):
			r.at = lineEnd(r.text, r.at)
		case strings.HasPrefix(rest, "/*"):
			r.at = indexOrEnd(r.text, r.at+2, "*/") + 2
		default:
			return rest[0]
		}
	}
	r.isBad = r.isBad || r.at > len(r.text)
	return 0
}

// members reads up to a closing bracket, or to the end if that is 0.
func (r *hclReader) members(closing byte, depth int) *node {
	const deepest = 100
	n := new(node)
	r.isBad = r.isBad || depth > deepest
	for r.peek() != closing && !r.isBad {
		name := ""
		if closing != ']' {
			name = r.name()
		}
		n.add(name, r.value(depth))
	}
	r.at++
	return n
}

// name reads a key and its =, or a block's type and label.
func (r *hclReader) name() string {
	f := r.literal()
	if r.peek() == '"' {
		f.kind = label
		r.fields = append(r.fields, f)
		f = r.literal()
	}
	f.kind = label
	r.fields = append(r.fields, f)
	if next := r.peek(); next == '=' || next == ':' {
		r.at++
	} else if next != '{' {
		r.isBad = true
	}
	return f.value
}

func (r *hclReader) value(depth int) *node {
	switch r.peek() {
	case '{':
		r.at++
		return r.members('}', depth+1)
	case '[':
		r.at++
		return r.members(']', depth+1)
	}
	f := r.literal()
	return &node{leaf: &f}
}

func (r *hclReader) literal() field {
	if r.peek() == 0 {
		r.isBad = true
		return field{}
	}
	text, start := r.text, r.at
	switch {
	case strings.HasPrefix(text[start:], "<<"):
		return r.heredoc()
	case text[start] == '"':
		size := closingQuote(text[start+1:], '"')
		r.at = start + size + 2
		f := fieldAt(setting, text, start, r.at)
		f.unquote()
		// Quotes may nest in a template.
		r.isBad = r.isBad || size < 0 || strings.Contains(f.value, "\n") ||
			strings.LastIndex(f.value, "${") > strings.LastIndex(f.value, "}")
		f.isIndivisible = strings.Contains(f.value, `\`)
		return f
	}
	r.at = len(text) - len(strings.TrimLeft(text[start:], nameAlphabet+"+"))
	r.isBad = r.isBad || r.at == start
	f := fieldAt(setting, text, start, r.at)
	f.isNumber = true
	return f
}

func (r *hclReader) heredoc() field {
	body := lineEnd(r.text, r.at)
	word := strings.TrimLeft(r.text[r.at:body], "<-")
	for end := body; end < len(r.text); end = r.at {
		r.at = lineEnd(r.text, end+1)
		if strings.TrimSpace(r.text[end:r.at]) == word {
			return fieldAt(setting, r.text, body, end)
		}
	}
	r.isBad = true
	return field{}
}
