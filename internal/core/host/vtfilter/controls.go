package vtfilter

import (
	"bytes"
	"slices"
	"strconv"
)

// StatusQuery is answered by every terminal, and in order. So its answer shows that all earlier answers have come.
const StatusQuery = "\x1b[5n"

// judgeEscape takes what follows ESC. It leaves out all that changes how the terminal parses or answers, such as a
// switch away from UTF-8 or to 8-bit controls.
func judgeEscape(sequence []byte) verdict {
	switch string(sequence) {
	case "6", "7", "8", "9", "D", "E", "H", "M", // the cursor and tab stops
		"=", ">", "c", "g", // the keypad, reset and the visual bell
		"#3", "#4", "#5", "#6", "#8", // line sizes
		"(0", "(A", "(B", ")0", ")A", ")B", "*0", "*B", "+0", "+B", "n", "o", "%G": // character sets
		return pass
	}
	return drop
}

// judgeControl takes what follows CSI, up to its final byte. Among what it leaves out are title reports, screen
// checksums (DECRQCRA), media copy, and moving the window.
func judgeControl(sequence []byte) verdict {
	var buffer [3]byte
	name := buffer[:0] // the sequence without its numbers
	if sequence[0] >= '<' && sequence[0] <= '?' {
		name, sequence = append(name, sequence[0]), sequence[1:]
	}
	size := 0
	for size < len(sequence) && sequence[size] >= '0' && sequence[size] <= ';' {
		size++
	}
	if sequence[size] >= '<' && sequence[size] <= '?' { // a mark belongs before the numbers
		return drop
	}
	numbers := sequence[:size]
	name = append(name, sequence[size:]...)
	if len(name) == 1 && isDrawing[name[0]] {
		return pass
	}
	switch string(name) {
	case "?J", "?K", "?W", " @", " A", "'}", "'~", "$r", "$t", "$v", "$x", "$z", "${", "*x", `"q`, // more drawing
		" q", "!p", "#{", "#}", "#P", "#Q", "?s", // the cursor's shape, soft reset, and saved state
		">m", ">n", ">u", "<u", "=u", ">s": // how keys and clicks are encoded
		return pass
	case "?h", "?l", "?r":
		return judgeModes(numbers, name[1])
	case "c", ">c", ">q", "$p", "?$p", "?u", "?m", "?S": // the terminal's kind and version, and its modes
		return query
	case "n", "?n":
		return judgeStatus(string(name), string(numbers))
	case "t":
		return judgeWindow(string(numbers))
	}
	return drop
}

func judgeModes(numbers []byte, final byte) verdict {
	const (
		ansi              = 2    // without it, the terminal parses as a VT52
		tektronix         = 38   // another parser again
		highlightTracking = 1001 // hangs the terminal until it is answered
		utf8Mouse         = 1005 // its reports cannot be told from keys
		largest           = 9999 // a larger number might wrap around to one of these
	)
	for number := range bytes.SplitSeq(numbers, []byte(";")) {
		mode, err := strconv.Atoi(string(number))
		switch {
		case err != nil, mode > largest,
			final != 'h' && mode == ansi,
			final != 'l' && slices.Contains([]int{tektronix, highlightTracking, utf8Mouse}, mode):
			return drop
		}
	}
	return pass
}

func judgeStatus(name, numbers string) verdict {
	switch {
	case name == "n" && numbers == "5":
		return statusQuery
	case numbers == "6", name == "?n" && numbers == "996": // the cursor's position, and dark or light
		return query
	}
	return drop
}

func judgeWindow(numbers string) verdict {
	switch numbers {
	case "14", "14;2", "15", "16", "18", "19": // sizes
		return query
	case "22", "22;0", "22;1", "22;2", "22;0;0", "23", "23;0", "23;1", "23;2", "23;0;0": // save and restore the title
		return pass
	}
	return drop
}
