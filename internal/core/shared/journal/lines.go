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

// Apart from records, the state of runs is kept in files of lines, which only grow. A line is a head of one or more
// words, and a quoted text. It is written in one call, and starts with a newline. So a line that a crash or a full
// disk cut short neither parses nor harms the next line.

// FormatLine returns one line.
func FormatLine(head, text string) string { return "\n" + head + " " + strconv.Quote(text) }

func appendLine(file *os.File, head, text string) error {
	_, err := file.WriteString(FormatLine(head, text))
	return err
}

// EachLine visits the complete lines in data.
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
	in := bufio.NewReaderSize(file, 64<<10)
	for {
		line, err := in.ReadString('\n')
		visitLine(strings.TrimSuffix(line, "\n"), visit)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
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

// OpenLines opens a file of lines for appending, and creates it if need be.
func OpenLines(name string) (*os.File, error) { return open(name, os.O_RDWR|os.O_CREATE|os.O_APPEND) }

// ReplaceLines writes a file of lines atomically, and makes its folder if need be. Unlike hostfs.WriteState, it works
// in init, which reaches the records folder through a descriptor, and has the umask of the command that it serves.
//
//nolint:forbidigo // in the state directory
func ReplaceLines(name string, lines []byte) error {
	dir := name[:strings.LastIndexByte(name, '/')]
	MakeFolder(dir)
	temp, err := os.CreateTemp(dir, ".new-")
	if err != nil {
		return err
	}
	_, err = temp.Write(lines)
	if err = errors.Join(err, temp.Chmod(0o600), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), name)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// MakeFolder makes a private folder whatever the umask, unless it exists. An error shows when the folder is used.
func MakeFolder(dir string) {
	if os.Mkdir(dir, 0o700) == nil { //nolint:forbidigo // in the state directory
		_ = os.Chmod(dir, 0o700)
	}
}
