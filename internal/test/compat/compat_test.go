package compat

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestOnlyAdditionsAreRecorded(t *testing.T) {
	const recorded = "a\nc\n"
	for _, c := range []struct{ facts, checking, recording, written string }{
		{"c a a", "<nil>", "<nil>", ""},
		{"c b a", "`go generate ./internal/test/compat`:\n+ b", "<nil>", "a\nb\nc\n"},
		{"a", "the new:\n- c", "the new:\n- c", ""},
		{"a d", "the new:\n- c\n+ d", "the new:\n- c\n+ d", ""},
		{"", "the new:\n- a\n- c", "the new:\n- a\n- c", ""},
	} {
		dir := t.TempDir()
		for recordIn, want := range map[string]string{"": c.checking, dir: c.recording} {
			err := reconcile("x", recorded, strings.Fields(c.facts), recordIn)
			if !strings.HasSuffix(fmt.Sprint(err), want) {
				t.Errorf("%q: got %v, want %q", c.facts, err, want)
			}
		}
		if written, _ := os.ReadFile(dir + "/x"); string(written) != c.written {
			t.Errorf("%q: wrote %q", c.facts, written)
		}
	}
}
