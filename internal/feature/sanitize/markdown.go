package sanitize

import (
	"bytes"
	"slices"
	"strings"
)

// Renderers disagree on what is code and where a bracket ends, so nothing here asks. What is
// plainly a comment or a remote image goes, wherever it is. What may be one is escaped.

// Markdown is Clean, and also strips HTML comments and remote images.
func Markdown(text []byte, strict bool) []byte {
	const rounds = 8
	// What is on either side of a cut may join to make another.
	for range rounds {
		text = Clean(text, strict)
		stripped := stripImages(stripTags(text))
		if bytes.Equal(stripped, text) {
			return text
		}
		text = stripped
	}
	return []byte(strings.NewReplacer("<", "&lt;", "![", `!\[`).Replace(string(Clean(text, strict))))
}

// isRemote is false only for what is surely a relative path, or data.
func isRemote(address string) bool {
	address = strings.Map(func(r rune) rune {
		if r <= ' ' || r == '<' || r == '"' || r == '\'' {
			return -1
		}
		return r
	}, address)
	first, rest, _ := strings.Cut(address, "/")
	if first == "" {
		return rest != "" && strings.ContainsAny(rest[:1], `/\&`)
	}
	return strings.ContainsAny(first, `:\&`) && !strings.HasPrefix(strings.ToLower(first), "data:")
}

// stripTags drops comments, and the tags of remote images.
func stripTags(text []byte) []byte {
	out := make([]byte, 0, len(text))
	mayClose := true
	for {
		at := bytes.IndexByte(text, '<')
		if at < 0 {
			return append(out, text...)
		}
		out, text = append(out, text[:at]...), text[at:]
		size, isSuspect := 0, false
		if bytes.HasPrefix(text, []byte("<!--")) {
			if isSuspect = true; mayClose {
				// The dashes may be shared, as in <!-->.
				if end := bytes.Index(text[2:], []byte("-->")); end >= 0 {
					size = end + len("<!-->")
				}
				mayClose = size > 0
			}
		} else {
			size, isSuspect = imageTag(text)
		}
		switch {
		case size > 0:
			text = text[size:]
		case isSuspect:
			out, text = append(out, "&lt;"...), text[1:]
		default:
			out, text = append(out, '<'), text[1:]
		}
	}
}

// imageTag returns the size of a tag that loads a remote image. One that has no plain end is only suspect.
func imageTag(text []byte) (size int, isSuspect bool) {
	name := text[1:min(len(text), len("<source "))]
	if end := bytes.IndexAny(name, " \t\r\n/"); end < 0 || !slices.Contains([]string{"img", "image", "source", "video", "input"}, strings.ToLower(string(name[:end]))) {
		return 0, false
	}
	var quote byte
	for i := 1; i < len(text) && text[i] != '<'; i++ {
		switch c := text[i]; {
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			if quote = c; !bytes.HasSuffix(bytes.TrimRight(text[:i], " \t\r\n"), []byte("=")) {
				return 0, true
			}
		case c == '>' && bytes.HasSuffix(bytes.TrimRight(text[:i], " \t"), []byte("\n")):
			return 0, true // it may only mark a quotation
		case c == '>':
			if tag := strings.NewReplacer("\t", "", "\n", "", "\r", "", `\`, "/").Replace(strings.ToLower(string(text[:i]))); strings.Contains(tag, "//") ||
				strings.Contains(tag, "http:") || strings.Contains(tag, "https:") || hasEntity(tag) {
				return i + 1, true
			}
			return 0, false
		}
	}
	return 0, true
}

// hasEntity looks for those that can spell a colon, a slash or nothing.
func hasEntity(tag string) bool {
	return slices.ContainsFunc([]string{"&#", "&colon", "&sol", "&bsol", "&tab", "&newline"}, func(entity string) bool { return strings.Contains(tag, entity) })
}

// images strips the remote ones of a document.
type images struct {
	text []byte
	// remote holds the labels that are defined as remote addresses. It is nil if none is.
	remote map[string]bool
	// oddLabel is set if one of those cannot be compared as plain text.
	oddLabel bool
	// nextRemote and nextBlank are where the next "](" to a remote address and the next blank line are.
	nextRemote, nextBlank int
	used                  map[string]bool
}

// longest bounds the look at an image's text or address.
const longest = 4096

func label(text []byte) (normal string, isPlain bool) {
	normal = strings.ToLower(strings.Join(strings.Fields(string(text)), " "))
	return normal, !bytes.ContainsFunc(text, func(r rune) bool { return r > '~' || r < ' ' || strings.ContainsRune("[]\\`<&", r) })
}

// addressAt returns the start of the address that follows "](" or "]:", past any marks of a quotation.
func addressAt(text []byte) string {
	const enough = 256
	text = bytes.TrimLeft(text, " \t\r\n>")
	address := text[:min(len(text), enough)]
	if end := bytes.IndexAny(address, ")\n"); end >= 0 {
		address = address[:end]
	}
	if end := bytes.IndexAny(address, " \t"); end >= 0 && address[0] != '<' {
		address = address[:end]
	}
	if len(address) == enough && !bytes.Contains(bytes.TrimLeft(address, "< \t/"), []byte("/")) {
		return "//" // too long to tell
	}
	return string(address)
}

func stripImages(text []byte) []byte {
	if !bytes.Contains(text, []byte("![")) {
		return text
	}
	m := &images{text: text, used: map[string]bool{}}
	m.findDefinitions()
	out, from := make([]byte, 0, len(text)), 0
	for {
		at := bytes.Index(text[from:], []byte("!["))
		if at < 0 {
			return m.dropDefinitions(append(out, text[from:]...))
		}
		at += from
		out = append(out, text[from:at]...)
		switch end, isSuspect := m.judge(at); {
		case end > 0:
			from = end
		case isSuspect:
			out, from = append(out, `!\`...), at+1
		default:
			out, from = append(out, '!'), at+1
		}
	}
}

func (m *images) findDefinitions() {
	for from := 0; ; {
		at := bytes.Index(m.text[from:], []byte("]:"))
		if at < 0 {
			return
		}
		before := m.text[from : from+at]
		if from += at + 2; isRemote(addressAt(m.text[from:])) {
			open := bytes.LastIndexByte(before, '[')
			name, isPlain := label(before[open+1:])
			if m.remote == nil {
				m.remote = map[string]bool{}
			}
			m.remote[name], m.oddLabel = true, m.oddLabel || !isPlain || open < 0 || (open > 0 && before[open-1] == '\\')
		}
	}
}

// closing returns the index of the bracket that closes the one at open, or -1.
func (m *images) closing(open int, pair string) int {
	const deepest = 8
	depth := 0
	for i := open; i < min(len(m.text), open+longest) && depth <= deepest; i++ {
		switch m.text[i] {
		case '\\':
			i++
		case pair[0]:
			depth++
		case pair[1]:
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// judge returns the end of the remote image that starts at "![", or whether one may start there.
func (m *images) judge(at int) (end int, isSuspect bool) {
	altEnd := m.closing(at+1, "[]")
	if altEnd < 0 {
		return 0, m.remote != nil || m.hasRemoteLink(at)
	}
	alt, rest := m.text[at+2:altEnd], m.text[altEnd+1:]
	name, isPlain := label(alt)
	if end = altEnd + 1; bytes.HasPrefix(rest, []byte("(")) && isRemote(addressAt(rest[1:])) {
		return m.closing(end, "()") + 1, true
	} else if bytes.ContainsAny(alt, "[`<\\") && m.hasRemoteLink(at) {
		return 0, true
	}
	// Some renderers allow a space before the label.
	if open := end + len(rest) - len(bytes.TrimPrefix(bytes.TrimPrefix(rest, []byte(" ")), []byte("\n"))); bytes.HasPrefix(m.text[open:], []byte("[")) {
		closing := m.closing(open, "[]")
		other, isOtherPlain := label(m.text[open+1 : max(closing, open+1)])
		if isPlain = isPlain && isOtherPlain; m.remote[other] || (other == "" && closing > 0) {
			if end = closing + 1; other != "" {
				name = other
			}
		}
	}
	if m.remote[name] {
		m.used[name] = true
		return end, true
	}
	return 0, m.remote != nil && (m.oddLabel || !isPlain)
}

// hasRemoteLink reports whether "](" and a remote address follow in the same paragraph.
func (m *images) hasRemoteLink(at int) bool {
	if m.nextRemote <= at {
		from := at
		for m.nextRemote = len(m.text); ; {
			found := bytes.Index(m.text[from:], []byte("]("))
			if found < 0 {
				break
			} else if from += found + 2; isRemote(addressAt(m.text[from:])) {
				m.nextRemote = from - 1
				break
			}
		}
	}
	if m.nextBlank <= at {
		if m.nextBlank = len(m.text); bytes.Contains(m.text[at:], []byte("\n\n")) {
			m.nextBlank = at + bytes.Index(m.text[at:], []byte("\n\n"))
		}
	}
	return m.nextRemote < m.nextBlank
}

// dropDefinitions removes the lines that define the images that were stripped.
func (m *images) dropDefinitions(text []byte) []byte {
	if len(m.used) == 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		start, isDefinition := bytes.CutPrefix(bytes.TrimLeft(line, " "), []byte("["))
		name, address, hasAddress := bytes.Cut(start, []byte("]:"))
		if normal, _ := label(name); !isDefinition || !hasAddress || !m.used[normal] || !isRemote(addressAt(address)) {
			out = append(out, line...)
		}
	}
	return out
}
