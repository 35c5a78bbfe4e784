// Package console is how the cordon command talks to a person.
//
// Much of what Cordon prints quotes a sandbox or a workspace, and such text must not be able to act on the terminal.
// So all that is printed through this package is escaped. Output is in console.go, and questions are in ask.go.
package console

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/host/terminal"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// The descriptors of the standard streams.
const (
	Stdin = iota
	Stdout
	Stderr
)

// Say prints one line of Cordon's own on standard error.
func Say(line string) {
	fmt.Fprint(os.Stderr, printable.Line(line)+terminal.LineEnd(Stderr))
}

// Warn prints a warning on standard error.
func Warn(warning string) { Say("cordon: warning: " + warning) }

// WarnAll prints each warning.
func WarnAll(warnings []string) {
	for _, warning := range warnings {
		Warn(warning)
	}
}

// BlockLine returns the line that tells of a block.
func BlockLine(block supervisor.Block) string {
	return cordon.Block{Category: block.Category, What: block.What, Hint: block.Hint}.String()
}

// Line prints text as exactly one line.
func Line(out io.Writer, text string) error {
	_, err := fmt.Fprintln(out, printable.Line(text))
	return err
}

// Quote prints a file's text with a bar before each line, so that the text cannot pass for Cordon's own words.
func Quote(out io.Writer, text string) {
	for line := range strings.Lines(printable.Lines(text)) {
		fmt.Fprint(out, "  | ", line)
	}
}

// JSON prints a value as indented JSON.
func JSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Escaped is a writer that escapes everything but tabs and line ends.
type Escaped struct{ To io.Writer }

func (e Escaped) Write(data []byte) (int, error) {
	_, err := io.WriteString(e.To, printable.Lines(string(data)))
	return len(data), err
}

// EscapedOnTerminal returns a writer that escapes if the file is a terminal, and else passes bytes on unchanged.
func EscapedOnTerminal(file *os.File) io.Writer {
	if term.IsTerminal(int(file.Fd())) {
		return Escaped{file}
	}
	return file
}

// Copy copies untrusted data to a file. For a terminal it escapes the data, a line at a time, so that no character is
// split.
func Copy(to *os.File, from io.Reader) error {
	if !term.IsTerminal(int(to.Fd())) {
		_, err := io.Copy(to, from)
		return err
	}
	lines := bufio.NewReader(from)
	for {
		line, readErr := lines.ReadString('\n')
		if _, err := io.WriteString(Escaped{to}, line); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

// Table prints rows in aligned columns. Nothing appears before Flush.
type Table struct{ columns *tabwriter.Writer }

// NewTable returns a Table that prints to out.
func NewTable(out io.Writer) Table { return Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

// Row adds one row. With no cells it adds an empty line.
func (t Table) Row(cells ...string) {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = printable.Line(cell)
	}
	fmt.Fprintln(t.columns, strings.Join(escaped, "\t"))
}

// TrimmedRow adds a row without its trailing empty cells, which would leave spaces at the end of the line.
func (t Table) TrimmedRow(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	t.Row(cells...)
}

// Flush prints the rows.
func (t Table) Flush() error { return t.columns.Flush() }

// Plural returns a count with its noun, as in "1 file" and "2 files".
func Plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
