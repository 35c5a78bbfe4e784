package vtfilter

import "bytes"

// A multiplexer sends what is in a wrapper on to the terminal that it runs in. tmux's is DCS "tmux;", the content with
// each ESC doubled, and ST. screen's is a bare DCS, and one sequence may take several. Any other terminal acts on the
// content itself, so the content must be safe either way.
const (
	tmuxPrefix = "tmux;"
	maxDepth   = 2
	// screenPiece is well under the longest string that screen takes.
	screenPiece = 200
)

func (f *Filter) isForTmux() bool { return f.kind == 'P' && hasPrefix(f.held, tmuxPrefix) }

func (f *Filter) isWrapper() bool {
	return f.isForTmux() || (f.kind == 'P' && (len(f.pieces) > 0 || hasPrefix(f.held, "\x1b]")))
}

// unwrap judges the content of the wrapper that is held, and wraps again what passes.
func (f *Filter) unwrap() {
	switch {
	case f.isTooLong || f.depth == maxDepth || len(f.pieces)+len(f.held) > maxString:
		f.pieces = nil
	case f.isForTmux():
		f.wrapForTmux(f.filterWrapped(f.held[len(tmuxPrefix):]))
	default:
		f.pieces = append(f.pieces, f.held...)
		if end := bytes.IndexByte(f.pieces, bel); end >= 0 {
			f.wrapForScreen(f.filterWrapped(f.pieces[:end+1]))
			f.pieces = nil
		}
	}
}

func (f *Filter) filterWrapped(content []byte) []byte {
	inner := Filter{gate: f.gate, depth: f.depth + 1}
	inner.parse(content)
	return inner.out
}

func (f *Filter) wrapForTmux(content []byte) {
	if !hasPrefix(content, "\x1b") {
		return
	}
	f.out = append(f.out, "\x1bP"+tmuxPrefix...)
	f.out = append(f.out, bytes.ReplaceAll(content, []byte{esc}, []byte{esc, esc})...)
	f.out = append(f.out, terminator...)
}

// wrapForScreen takes one OSC. Any other terminal acts on the first piece alone, so only a clipboard write is cut, and
// it reads each later piece as a DCS, so those begin with a capital, as no known DCS does.
func (f *Filter) wrapForScreen(content []byte) {
	least := len(content)
	if hasPrefix(content, "\x1b]52;") {
		least = screenPiece
	}
	for len(content) > 0 {
		size := min(least, len(content))
		for size < len(content) && (content[size] < 'A' || content[size] > 'Z') {
			size++
		}
		f.out = append(append(append(f.out, "\x1bP"...), content[:size]...), terminator...)
		content = content[size:]
	}
}
