package journal

import (
	"bufio"
	"bytes"
	"errors"
	"io"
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
	for line := range bytes.SplitSeq(data, []byte{'\n'}) {
		visitLine(string(line), visit)
	}
}

// ReadLines is EachLine for a file of any size.
func ReadLines(name string, visit func(head, text string)) error {
	file, err := open(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	for in := bufio.NewReaderSize(file, 64<<10); ; {
		line, err := in.ReadString('\n')
		visitLine(strings.TrimSuffix(line, "\n"), visit)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func visitLine(line string, visit func(head, text string)) {
	if at := strings.Index(line, ` "`); at > 0 {
		if text, err := strconv.Unquote(line[at+1:]); err == nil {
			visit(line[:at], text)
		}
	}
}

// OpenLines opens such a file to add to, and makes it if need be.
func OpenLines(name string) (*os.File, error) { return open(name, os.O_RDWR|os.O_CREATE|os.O_APPEND) }
