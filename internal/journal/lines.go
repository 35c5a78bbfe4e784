package journal

import (
	"os"
	"strconv"
	"strings"
)

// The journal's files grow by lines of a word and a quoted text. Each line goes
// out in one write and starts with a line end, so one that a crash or a full
// disk cut short neither parses nor harms the next.

// FormatLine returns one line.
func FormatLine(head, text string) string { return "\n" + head + " " + strconv.Quote(text) }

func appendLine(file *os.File, head, text string) error {
	_, err := file.WriteString(FormatLine(head, text))
	return err
}

// EachLine visits the lines that are whole.
func EachLine(data []byte, visit func(head, text string)) {
	for line := range strings.SplitSeq(string(data), "\n") {
		if at := strings.Index(line, ` "`); at > 0 {
			if text, err := strconv.Unquote(line[at+1:]); err == nil {
				visit(line[:at], text)
			}
		}
	}
}

// OpenLines opens such a file to add to, and makes it if need be.
func OpenLines(name string) (*os.File, error) { return open(name, os.O_RDWR|os.O_CREATE|os.O_APPEND) }
