package disguise

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// checkWrite holds the invariants for anything that a command may write over a sample's copy.
func checkWrite(t rapid.TB, s sample, written []byte) {
	format := s.format()
	restored, lost := Restore(format, []byte(s.original()), written, nil)
	if shown, _ := File(format, restored, nil); bytes.Contains(shown, []byte("hunter")) {
		t.Fatalf("%s: after writing %q, a command sees %q", s.name, written, shown)
	}
	if text, _ := decode(restored); len(lost) == 0 && strings.Count(text, "hunter") != strings.Count(s.text, "*") {
		t.Fatalf("%s: %q became %q, with nothing said to be lost", s.name, written, restored)
	}
	// Any text is also a file that a user may have.
	shown, hidden := File(format, written, nil)
	if len(hidden) == 0 && !bytes.Equal(shown, written) {
		t.Fatalf("%s: %q became %q, with nothing said to be hidden", s.name, written, shown)
	}
	if back, lost := Restore(format, written, shown, nil); !bytes.Equal(back, written) || lost != nil {
		t.Fatalf("%s: %q came back as %q", s.name, written, back)
	}
}

func TestNoEditUncoversASecret(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"", "\"", "'", "`", "\\", "\n", "\r", " ", "#", ";", "//", "/*", "*/", "<!--",
		"-->", "=", ":", "@", "/", "[", "]", "{", "}", ",", "$", "&", "a", "evil", "\x00", "cordon-placeholder"})
	for _, s := range samples {
		t.Run(s.name, func(t *testing.T) {
			testenv.Check(t, func(t *rapid.T) {
				text := withPlaceholders(s.text)
				for range rapid.IntRange(1, 4).Draw(t, "edits") {
					// Rapid favours small numbers, and the end of a file matters as much.
					at := rapid.IntRange(0, 1<<16).Draw(t, "at") * 7919 % (len(text) + 1)
					end := min(at+rapid.IntRange(0, 12).Draw(t, "size"), len(text))
					text = text[:at] + pieces.Draw(t, "piece") + text[end:]
				}
				checkWrite(t, s, []byte(text))
			})
		})
	}
}

func TestSecretsOfAnyShapeAreHiddenAndRestored(t *testing.T) {
	for _, s := range samples {
		t.Run(s.name, func(t *testing.T) {
			testenv.Check(t, func(t *rapid.T) {
				value := rapid.StringMatching(`([a-zA-Z0-9][._+-]?){1,30}`).Draw(t, "value") + "Zq"
				original := strings.ReplaceAll(s.text, "*", value)
				shown, _ := File(s.format(), []byte(original), nil)
				restored, lost := Restore(s.format(), []byte(original), []byte(s.harmless.apply(string(shown))), nil)
				want := s.harmless.apply(original)
				if bytes.Contains(shown, []byte("Zq")) || string(restored) != want || lost != nil {
					t.Fatalf("a command sees:\n%s\nIts edit loses %q, and leaves:\n%s", shown, lost, restored)
				}
			})
		})
	}
}

func FuzzRestore(f *testing.F) {
	for i, s := range samples {
		f.Add(uint8(i), []byte(s.harmless.apply(withPlaceholders(s.text))))
	}
	f.Fuzz(func(t *testing.T, i uint8, written []byte) {
		if !bytes.Contains(written, []byte("hunter")) {
			checkWrite(t, samples[int(i)%len(samples)], written)
		}
	})
}
