// Package vtfilter keeps a command's output from using the user's terminal for more than drawing.
//
// Filter, in filter.go, is DEC's parser as vt100.net describes it, for UTF-8. Terminals differ on odd input, so it
// writes only whole characters and whole, well-formed, 7-bit sequences from an allowlist. Between any two of those a
// terminal is in its ground state: dropping one cannot join its neighbours, and nothing is ever left open.
//
// The allowlists are in controls.go, osc.go and dcs.go, and passthrough.go opens the wrappers of tmux and screen.
// Input, in input.go, reads the other direction, and tells keys from the terminal's answers.
package vtfilter

import (
	"io"
	"unicode/utf8"
)

const (
	bel = 0x07
	can = 0x18
	sub = 0x1a
	esc = 0x1b
	del = 0x7f

	terminator = "\x1b\\"

	maxControl = 256     // bytes in an escape or control sequence
	maxString  = 8 << 20 // bytes in a string, which may be an image
	keptBuffer = 64 << 10
)

// verdict says when a sequence may reach the terminal.
type verdict uint8

const (
	drop        verdict = iota
	pass                // always
	query               // while its answer would go to the command
	statusQuery         // a query for which Gate.MayAsk is told so
	copying             // just after a key press
	refusedCopy         // never, and the user is told
)

// Gate decides on the sequences that are safe only at certain times.
type Gate interface {
	// MayAsk is called for each query that has an answer of fixed form. isStatus is set for StatusQuery.
	MayAsk(isStatus bool) bool
	// MayCopy is called for each write to the clipboard.
	MayCopy() bool
	// CopyDropped is called when a write to the clipboard has been dropped.
	CopyDropped()
}

type state uint8

const (
	ground state = iota
	inCharacter
	inEscape
	inControl
	inString
	inStringEscape // after an ESC in a string
)

// Filter is a writer to a terminal. It holds back only an unfinished character or sequence.
type Filter struct {
	to    io.Writer
	gate  Gate
	depth int // how many passthrough wrappers are around this output

	state     state
	kind      byte   // in a string, the byte after the ESC that began it
	held      []byte // the unfinished character, or the sequence without its introducer
	isTooLong bool
	pieces    []byte // the unfinished string that screen's wrappers have carried so far
	out       []byte
}

// New returns a filter in front of a terminal.
func New(terminal io.Writer, gate Gate) *Filter { return &Filter{to: terminal, gate: gate} }

// Write passes on what data completes, in at most one write.
func (f *Filter) Write(data []byte) (_ int, err error) {
	f.parse(data)
	if len(f.out) > 0 {
		_, err = f.to.Write(f.out)
	}
	f.out = emptied(f.out)
	return len(data), err
}

// emptied keeps a buffer for reuse, unless an image has made it large.
func emptied(buffer []byte) []byte {
	if cap(buffer) > keptBuffer {
		return nil
	}
	return buffer[:0]
}

func (f *Filter) parse(data []byte) {
	for len(data) > 0 {
		size := 0
		switch f.state {
		case ground:
			size = plainPrefix(data)
			f.out = append(f.out, data[:size]...)
		case inString:
			for size < len(data) && data[size] >= ' ' && data[size] != del {
				size++
			}
			f.hold(maxString, data[:size]...)
		default:
		}
		if size < len(data) && f.step(data[size]) {
			size++
		}
		data = data[size:]
	}
}

// step takes one byte. It returns false if the byte only ended something, and must be read again in the new state.
func (f *Filter) step(b byte) (isTaken bool) {
	switch {
	case f.state == inCharacter:
		return f.stepCharacter(b)
	case b == can || b == sub:
		f.enter(ground)
	case f.state == inStringEscape:
		return f.stepStringEscape(b)
	case f.state == inString:
		f.stepString(b)
	case b == esc:
		f.enter(inEscape)
	case b >= utf8.RuneSelf:
		f.enter(inCharacter)
		return false
	case b < ' ' || b == del:
		// A control inside a sequence acts at once, so it goes out ahead of the sequence.
		if isPlain[b] {
			f.out = append(f.out, b)
		}
	case f.state == inEscape:
		f.stepEscape(b)
	default:
		f.stepControl(b)
	}
	return true
}

func (f *Filter) enter(next state) {
	f.state, f.held, f.isTooLong = next, emptied(f.held), false
}

func (f *Filter) hold(limit int, data ...byte) {
	if room := limit - len(f.held); len(data) > room {
		data, f.isTooLong = data[:room], true
	}
	f.held = append(f.held, data...)
}

// stepCharacter replaces what is not UTF-8, which includes 8-bit C1 controls, and drops C1 controls that are.
func (f *Filter) stepCharacter(b byte) (isTaken bool) {
	f.held = append(f.held, b)
	if !utf8.FullRune(f.held) {
		return true
	}
	character, size := utf8.DecodeRune(f.held)
	if !isC1(character) {
		f.out = utf8.AppendRune(f.out, character)
	}
	isTaken = size == len(f.held)
	f.enter(ground)
	return isTaken
}

func isC1(character rune) bool { return character >= 0x80 && character <= 0x9f }

func (f *Filter) stepEscape(b byte) {
	isFirst := len(f.held) == 0
	switch {
	case isFirst && b == '[':
		f.enter(inControl)
	case isFirst && beginsString(b):
		f.enter(inString)
		f.kind = b
	case b < '0':
		f.hold(maxControl, b)
	default:
		f.hold(maxControl, b)
		f.emit(judgeEscape(f.held), "\x1b", "")
	}
}

// beginsString is true for OSC, DCS, APC, PM, SOS, and the window name of screen and tmux.
func beginsString(b byte) bool {
	return b == ']' || b == 'P' || b == '_' || b == '^' || b == 'X' || b == 'k'
}

func (f *Filter) stepControl(b byte) {
	f.hold(maxControl, b)
	switch {
	case b < '@':
	case f.isTooLong:
		f.enter(ground)
	default:
		f.emit(judgeControl(f.held), "\x1b[", "")
	}
}

// stepString takes a control. Those that do not end the string are left out of it.
func (f *Filter) stepString(b byte) {
	switch {
	case b == esc:
		f.state = inStringEscape
	case b == bel && f.kind == ']':
		f.endString("\a")
	case b == bel && f.isWrapper():
		f.hold(maxString, b)
	}
}

func (f *Filter) stepStringEscape(b byte) (isTaken bool) {
	switch {
	case b == '\\':
		f.endString(terminator)
	case b == esc && f.isForTmux():
		f.hold(maxString, esc)
		f.state = inString
	case b == ']' && f.kind == 'P' && len(f.held) == 0:
		f.hold(maxString, esc, b)
		f.state = inString
	default:
		f.enter(inEscape)
		return false
	}
	return true
}

func (f *Filter) endString(end string) {
	if f.isWrapper() {
		f.unwrap()
		f.enter(ground)
		return
	}
	f.pieces = nil
	f.emit(judgeString(f.kind, f.held), string([]byte{esc, f.kind}), end)
}

// emit ends the sequence that is held.
func (f *Filter) emit(v verdict, introducer, end string) {
	if f.admits(v) {
		f.out = append(append(append(f.out, introducer...), f.held...), end...)
	}
	f.enter(ground)
}

func (f *Filter) admits(v verdict) bool {
	switch v {
	case query, statusQuery:
		// A multiplexer would hand the answer to a wrapped query on as keys.
		return !f.isTooLong && f.depth == 0 && f.gate.MayAsk(v == statusQuery)
	case copying, refusedCopy:
		if v == copying && !f.isTooLong && f.gate.MayCopy() {
			return true
		}
		f.gate.CopyDropped()
		return false
	default:
		return v == pass && !f.isTooLong
	}
}
