// Package compat holds tests to what Cordon has promised its users. Only tests import it.
//
// A promise is one line in a file of the folder promised. Each TestPromised… says which lines hold for the code as it
// is. docs/compatibility.md has the rules.
package compat

//go:generate env CORDON_RECORD=$PWD/promised go test -C ../../.. -count=1 -run ^TestPromised ./...

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

//go:embed promised
var promised embed.FS

// Check fails unless the facts are just the lines of promised/NAME.txt. Under `go generate` it adds the new ones, if
// none is lost.
func Check(t testing.TB, name string, facts []string) {
	t.Helper()
	if t.Failed() {
		return // the facts may be wrong, and would stay for good
	}
	recorded, err := promised.ReadFile("promised/" + name + ".txt")
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = reconcile(name+".txt", string(recorded), facts, os.Getenv("CORDON_RECORD"))
	}
	if err != nil {
		t.Error(err)
	}
}

// Promised returns the lines of promised/NAME.txt.
func Promised(name string) []string {
	recorded, _ := promised.ReadFile("promised/" + name + ".txt")
	return splitLines(string(recorded))
}

func splitLines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

func reconcile(file, recorded string, facts []string, recordIn string) error {
	facts = slices.Compact(slices.Sorted(slices.Values(facts)))
	lines := splitLines(recorded)
	lost, added := without(lines, facts), without(facts, lines)
	switch {
	case len(lost) > 0:
		return fmt.Errorf(
			"this breaks promises in internal/test/compat/promised/%s, and cannot be recorded; "+
				"keep the old beside the new:%s%s", file, listed("-", lost), listed("+", added))
	case len(added) == 0:
		return nil
	case recordIn == "":
		return fmt.Errorf(
			"this is new; if it can be kept for good, record it with `go generate ./internal/test/compat`:%s",
			listed("+", added))
	}
	return os.WriteFile(recordIn+"/"+file, []byte(strings.Join(facts, "\n")+"\n"), 0o644)
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(some, line) })
}

func listed(mark string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("\n" + mark + " " + line)
	}
	return text.String()
}
