package paths

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

// spellings returns ways to write a name that a file system may take for the same.
func spellings(name string) []string {
	all := []string{name, strings.ToUpper(name), strings.NewReplacer("s", "\u017f", "k", "\u212a").Replace(name)}
	for _, ligature := range Ligatures {
		all = append(all, strings.ReplaceAll(name, ligature.Letters, ligature.Character))
	}
	return all
}

func checkEveryEntry(t *testing.T) {
	for _, protection := range Protections {
		if strings.ContainsFunc(protection.Name, func(r rune) bool { return r == '/' || r >= utf8.RuneSelf }) {
			t.Errorf("%q is not one ASCII element of a path, so it would never match", protection.Name)
		}
		for _, name := range spellings(protection.Name) {
			if got := ProtectionOf(name); got == "" || got != protection.Reason {
				t.Errorf("%q: got %q, want %q", name, got, protection.Reason)
			}
		}
	}
}

func TestEveryEntryIsProtected(t *testing.T) { checkEveryEntry(t) }

func TestANewEntryNeedsNoOtherChange(t *testing.T) {
	builtIn := Protections
	t.Cleanup(func() { Protections = builtIn })
	Protections = slices.Clone(builtIn)
	for _, name := range []string{"lefthook.yml", "Justfile", "stuff.flags", "kiss", "office"} {
		Protections = append(Protections, Protection{name, "a test says so"})
	}
	initials.once = sync.Once{}
	checkEveryEntry(t)
}
