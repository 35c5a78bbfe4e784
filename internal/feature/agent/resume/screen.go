package resume

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

// tailSize is enough for an agent's last words, and the sequences with which it gives back the terminal.
const tailSize = 8 << 10

// Tail remembers the end of what is written to it. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, data[max(0, len(data)-tailSize):]...)
	if len(t.data) > 2*tailSize {
		t.data = slices.Delete(t.data, 0, len(t.data)-tailSize)
	}
	return len(data), nil
}

// Behind returns a filter for a terminal that runs another, which may be nil, and remembers what that lets through.
func (t *Tail) Behind(filter func(io.Writer) io.WriteCloser) func(io.Writer) io.WriteCloser {
	return func(screen io.Writer) io.WriteCloser {
		both := io.MultiWriter(screen, t)
		if filter == nil {
			return unbuffered{both}
		}
		return filter(both)
	}
}

type unbuffered struct{ io.Writer }

func (unbuffered) Close() error { return nil }

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data[max(0, len(t.data)-tailSize):])
}

var (
	// sequence matches an escape sequence: a control sequence, a string such as a title, or a short one.
	sequence = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("\x1b(\\[[0-?]*[ -/]*[@-~]|[\\]P_^X][^\a\x1b]*(\a|\x1b\\\\)|[ -/]*[0-~])")
	})
	// jump matches the sequences that move the cursor to another row, or switch screens.
	jump = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("^\x1b(\\[[0-9;]*[ABEFHLMSTdefru]|\\[\\?(47|1047|1049)[hl]|[8DEMc])$")
	})
)

// lastLines returns the text of the lines that were written since the cursor last jumped. The cursor is in the last.
func lastLines(output string) []string {
	var text strings.Builder
	end := 0
	for _, at := range sequence().FindAllStringIndex(output, -1) {
		text.WriteString(output[end:at[0]])
		end = at[1]
		if jump().MatchString(output[at[0]:at[1]]) {
			text.Reset()
		}
	}
	text.WriteString(output[end:])
	lines := strings.Split(text.String(), "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = strings.Map(withoutControls, line[strings.LastIndexByte(line, '\r')+1:])
	}
	return lines
}

func withoutControls(r rune) rune {
	if r < ' ' {
		return -1
	}
	return r
}

// Advice is what an agent said about resuming, as it ended.
type Advice struct {
	// Session is what a pattern's first group matched. It is untrusted.
	Session string
	// Eraser takes the advice off the screen, and leaves any other text. It is "" if there was no advice.
	Eraser string
}

// FindAdvice looks for lines that match one of the patterns, at the end of what a terminal of that size was sent.
func FindAdvice(output string, patterns []*regexp.Regexp, columns, rows int) (advice Advice) {
	const mostLines = 12 // further up, such a line is part of a model's answer
	lines := lastLines(output)
	var others []string
	rowsUp := -1 // the cursor is in the last row already
	for _, line := range lines[max(0, len(lines)-mostLines):] {
		match := firstMatch(patterns, strings.TrimSpace(line))
		if len(match) > 1 && match[1] != "" {
			advice.Session = match[1]
		}
		if match == nil && rowsUp < 0 {
			continue
		}
		rowsUp += rowsOf(line, columns)
		if match != nil { // what is around it may be part of a logo or a box
			line = strings.Replace(line, match[0], strings.Repeat(" ", utf8.RuneCountInString(match[0])), 1)
		}
		if strings.TrimSpace(line) != "" {
			others = append(others, printable.Line(strings.TrimRight(line, " "))+"\r\n")
		}
	}
	if rowsUp < 0 || rowsUp >= rows {
		return advice
	}
	advice.Eraser = "\r"
	if rowsUp > 0 {
		advice.Eraser += fmt.Sprintf("\x1b[%dA", rowsUp)
	}
	advice.Eraser += "\x1b[J" + strings.Join(others, "")
	return advice
}

func firstMatch(patterns []*regexp.Regexp, line string) []string {
	for _, pattern := range patterns {
		if match := pattern.FindStringSubmatch(line); match != nil {
			return match
		}
	}
	return nil
}

// rowsOf returns how many rows a line takes once it has wrapped.
func rowsOf(line string, columns int) int {
	cells := 0
	for _, r := range line {
		cells++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			cells++
		}
	}
	return 1 + max(cells-1, 0)/max(columns, 1)
}
