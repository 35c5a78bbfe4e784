package console

import (
	"fmt"
	"strings"
	"testing"
)

func TestNothingPrintedActsOnATerminal(t *testing.T) {
	const hostile = "a\x1b[2J\rb"
	var out strings.Builder
	table := NewTable(&out)
	table.Row(hostile+"\n", "c\td")
	table.TrimmedRow(hostile, "")
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	_ = Line(&out, hostile+"\n")
	Quote(&out, hostile+"\nApproved\n")
	fmt.Fprint(Escaped{&out}, hostile+"\t\n")
	const shown = `a\x1b[2J\rb`
	want := shown + `\n  c\td` + "\n" + shown + "\n" + shown + `\n` + "\n" +
		"  | " + shown + "\n  | Approved\n" + shown + "\t\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
