package vtfilter

import (
	"bytes"
	"strconv"
)

// Input reads what a terminal sends. A command can make a terminal send answers, and reports of focus and motion, so
// those must never count as the user's doing. What is unclear counts as an answer. No timer tells the Escape key from
// the start of an answer, as a command can delay the rest by not reading.
type Input struct {
	// Statuses counts the answers to StatusQuery.
	Statuses int

	state inputState
	held  []byte // a control sequence after its CSI, or the bytes of a mouse report
}

type inputState uint8

const (
	betweenKeys inputState = iota
	afterEscape
	inReport
	inMouseBytes
	beforeAnswer
	inAnswer
)

// Scan reports whether data completes a key press, a paste, or a press or release of a mouse button.
func (in *Input) Scan(data []byte) (isPress bool) {
	for _, b := range data {
		isPress = in.step(b) || isPress
	}
	return isPress
}

func (in *Input) step(b byte) (isPress bool) {
	previous := in.state
	in.state = betweenKeys
	switch {
	case b == esc:
		in.state, in.held = afterEscape, in.held[:0]
	case previous == inMouseBytes:
		return in.stepMouse(b)
	case previous == inAnswer && b >= ' ':
		in.state = inAnswer
	case previous == inAnswer:
		return b == '\r' // no answer has one, so the user has only typed what looks like the start of an answer
	case previous == beforeAnswer && (b-'0' < 10 || b == '>' || b == '!' || b == 'G'):
		in.state = inAnswer
	case previous == inReport:
		return in.stepReport(b)
	case previous == afterEscape && b == '[':
		in.state = inReport
	case previous == afterEscape && (b == ']' || b == 'P' || b == '_'):
		in.state = beforeAnswer
	default:
		return previous != afterEscape || b != '\\'
	}
	return false
}

// stepMouse takes one of the three bytes of a report in the oldest encoding.
func (in *Input) stepMouse(b byte) (isPress bool) {
	in.held = append(in.held, b)
	if len(in.held) < 3 {
		in.state = inMouseBytes
		return false
	}
	return isClick(int(in.held[0]) - ' ')
}

func (in *Input) stepReport(b byte) (isPress bool) {
	if b < '@' {
		in.state = inReport
		if len(in.held) < maxControl {
			in.held = append(in.held, b)
		}
		return false
	}
	first, _ := cut(in.held, ';')
	switch {
	case b == 'M' && len(in.held) == 0:
		in.state = inMouseBytes
	case b == 'n' && (string(in.held) == "0" || string(in.held) == "3"):
		in.Statuses++
	case (b == 'M' || b == 'm') && hasPrefix(first, "<"):
		button, err := strconv.Atoi(string(first[1:]))
		return err == nil && isClick(button)
	case bytes.IndexByte([]byte("ABCDFHZu~"), b) >= 0:
		// With a mark such as "?" it is an answer, and with the event ":3" it is a key's release.
		return len(bytes.Trim(in.held, "0123456789:;")) == 0 && !isRelease(in.held)
	}
	return false
}

func isRelease(numbers []byte) bool {
	_, rest := cut(numbers, ';')
	modifiers, _ := cut(rest, ';')
	return bytes.HasSuffix(modifiers, []byte(":3"))
}

// isClick is false for motion, the wheel, and the pointer leaving the window.
func isClick(button int) bool { return button >= 0 && button < 32 }
