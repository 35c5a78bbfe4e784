package sanitize

import (
	"bytes"
	"slices"
	"strings"
)

// Renderers disagree on what counts as code and where a bracket ends, so this file does not rely on either. Whatever
// is plainly a comment or a remote image is removed, wherever it is. Whatever may be one is escaped.

// Markdown is Clean, and also strips HTML comments and remote images.
func Markdown(text []byte, strict bool) []byte {
	const rounds = 8
	// The text on either side of a removal may join into a new comment or image, so repeat until nothing changes.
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

// isRemote is false only for an address that is surely a local path, or a data: URL.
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
	mayClose := true // false once no "-->" is left, so that the search is not repeated
	for {
		at := bytes.IndexByte(text, '<')
		if at < 0 {
			return append(out, text...)
		}
		out = append(out, text[:at]...)
		text = text[at:]
		size, isSuspect := 0, false
		if bytes.HasPrefix(text, []byte("<!--")) {
			isSuspect = true
			if mayClose {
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
			out = append(out, "&lt;"...)
			text = text[1:]
		default:
			out = append(out, '<')
			text = text[1:]
		}
	}
}

// imageTags are the tags that load a resource as soon as they are shown.
var imageTags = []string{"img", "image", "source", "video", "input"}

// imageTag returns the size of the tag at the start of text, if it loads a remote image. A tag whose end is unclear
// has no size, but is suspect.
func imageTag(text []byte) (size int, isSuspect bool) {
	name := text[1:min(len(text), len("<source "))]
	end := bytes.IndexAny(name, " \t\r\n/")
	if end < 0 || !slices.Contains(imageTags, strings.ToLower(string(name[:end]))) {
		return 0, false
	}
	var quote byte
	for i := 1; i < len(text) && text[i] != '<'; i++ {
		switch c := text[i]; {
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
			if !bytes.HasSuffix(bytes.TrimRight(text[:i], " \t\r\n"), []byte("=")) {
				return 0, true
			}
		case c == '>' && bytes.HasSuffix(bytes.TrimRight(text[:i], " \t"), []byte("\n")):
			return 0, true // at the start of a line, ">" may only mark a quotation
		case c == '>' && hasRemoteAddress(text[:i]):
			return i + 1, true
		case c == '>':
			return 0, false
		}
	}
	return 0, true
}

// hasRemoteAddress looks for a URL in a tag, and for the entities that can spell a colon, a slash or nothing.
func hasRemoteAddress(tag []byte) bool {
	normal := strings.NewReplacer("\t", "", "\n", "", "\r", "", `\`, "/").Replace(strings.ToLower(string(tag)))
	signs := []string{"//", "http:", "https:", "&#", "&colon", "&sol", "&bsol", "&tab", "&newline"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(normal, sign) })
}

// images is the state of stripImages for one document.
type images struct {
	text []byte
	// remote holds the labels that are defined as remote addresses. It is nil if none is.
	remote map[string]bool
	// oddLabel is set if one of those labels cannot be compared as plain text.
	oddLabel bool
	// nextRemote and nextBlank are where the next "](" to a remote address and the next blank line are.
	nextRemote, nextBlank int
	// used holds the labels of the images that were stripped.
	used map[string]bool
}

// longest bounds how far an image's text or address is read.
const longest = 4096

// label normalises a link's label. isPlain says that every renderer would normalise it alike.
func label(text []byte) (normal string, isPlain bool) {
	normal = strings.ToLower(strings.Join(strings.Fields(string(text)), " "))
	isOdd := func(r rune) bool { return r > '~' || r < ' ' || strings.ContainsRune("[]\\`<&", r) }
	return normal, !bytes.ContainsFunc(text, isOdd)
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

// stripImages removes Markdown's remote images, and escapes whatever may be one.
func stripImages(text []byte) []byte {
	if !bytes.Contains(text, []byte("![")) {
		return text
	}
	m := &images{text: text, used: map[string]bool{}}
	m.findDefinitions()
	out := make([]byte, 0, len(text))
	from := 0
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
			out = append(out, `!\`...)
			from = at + 1
		default:
			out = append(out, '!')
			from = at + 1
		}
	}
}

// findDefinitions fills m.remote from the definitions of the form "[label]: address".
func (m *images) findDefinitions() {
	for from := 0; ; {
		at := bytes.Index(m.text[from:], []byte("]:"))
		if at < 0 {
			return
		}
		before := m.text[from : from+at]
		from += at + 2
		if isRemote(addressAt(m.text[from:])) {
			open := bytes.LastIndexByte(before, '[')
			name, isPlain := label(before[open+1:])
			if m.remote == nil {
				m.remote = map[string]bool{}
			}
			m.remote[name] = true
			m.oddLabel = m.oddLabel || !isPlain || open < 0 || (open > 0 && before[open-1] == '\\')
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
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

// judge looks at the "![" at an offset. If a remote image starts there, it returns the image's end. Otherwise end is
// 0, and isSuspect says whether some renderer might still see a remote image.
func (m *images) judge(at int) (end int, isSuspect bool) {
	altEnd := m.closing(at+1, "[]")
	if altEnd < 0 {
		return 0, m.remote != nil || m.hasRemoteLink(at)
	}
	alt, rest := m.text[at+2:altEnd], m.text[altEnd+1:]
	name, isPlain := label(alt)
	end = altEnd + 1
	if bytes.HasPrefix(rest, []byte("(")) && isRemote(addressAt(rest[1:])) {
		return m.closing(end, "()") + 1, true
	}
	if bytes.ContainsAny(alt, "[`<\\") && m.hasRemoteLink(at) {
		return 0, true
	}
	// Some renderers allow a space before the label.
	afterSpace := bytes.TrimPrefix(bytes.TrimPrefix(rest, []byte(" ")), []byte("\n"))
	if bytes.HasPrefix(afterSpace, []byte("[")) {
		open := len(m.text) - len(afterSpace)
		closing := m.closing(open, "[]")
		other, isOtherPlain := label(m.text[open+1 : max(closing, open+1)])
		isPlain = isPlain && isOtherPlain
		if m.remote[other] || (other == "" && closing > 0) {
			end = closing + 1
			if other != "" {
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
		m.nextRemote = len(m.text)
		for {
			found := bytes.Index(m.text[from:], []byte("]("))
			if found < 0 {
				break
			}
			from += found + 2
			if isRemote(addressAt(m.text[from:])) {
				m.nextRemote = from - 1
				break
			}
		}
	}
	if m.nextBlank <= at {
		m.nextBlank = len(m.text)
		if found := bytes.Index(m.text[at:], []byte("\n\n")); found >= 0 {
			m.nextBlank = at + found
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
