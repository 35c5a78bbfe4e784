package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestOnlyTimesAreNormalised(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		const figures = `[0-9]{1,4} (skipped|suites|specs|files|KiB)|v1\.[0-9]\.[0-9]|a\.c:12:34|[0-9a-f]{7}`
		kept := rapid.StringMatching(figures).Draw(t, "kept")
		took := time.Duration(rapid.Int64Range(1, int64(time.Hour-1)).Draw(t, "took"))
		at := time.Unix(rapid.Int64Range(0, 1<<32).Draw(t, "at"), 0).UTC().Format(time.RFC3339)
		got := new(job).normalise(fmt.Sprintf("%s: %s in %s\n", at, kept, took))
		if want := "TIME: " + kept + " in TIME\n"; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzOutput(f *testing.F) {
	f.Add("ok  \tapp\t0.01s\n\x1b[0m\\\"12:00:01\n")
	f.Fuzz(func(t *testing.T, text string) {
		normal := new(job).normalise(text)
		if strings.Count(normal, "\n") != strings.Count(text, "\n") {
			t.Errorf("%q lost a line as %q", text, normal)
		}
		if !strings.ContainsAny(text, "0123456789") && normal != text {
			t.Errorf("%q has no time, but became %q", text, normal)
		}
		if strings.ContainsFunc(escape(text), unicode.IsControl) {
			t.Errorf("%q is shown as %q", text, escape(text))
		}
	})
}
