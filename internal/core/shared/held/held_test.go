package held

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func fileWith(text string) File { return File{unix.S_IFREG | 0o644, []byte(text)} }

func TestAnyWriteIsStoredWhole(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		anyText := rapid.Map(rapid.SliceOf(rapid.Byte()), func(data []byte) string { return string(data) })
		w := &Write{
			Path:      "/" + anyText.Draw(t, "path"),
			File:      File{rapid.Uint32().Draw(t, "mode"), []byte(anyText.Draw(t, "data"))},
			Reason:    anyText.Draw(t, "reason"),
			IsRefused: rapid.Bool().Draw(t, "refused"),
			Checkout:  Checkout{anyText.Draw(t, "top"), anyText.Draw(t, "gitdir")},
		}
		lines := w.lines()
		if got := Parse(lines); fmt.Sprint(got) != fmt.Sprint(w) {
			t.Fatalf("got %v", got)
		}
		if Parse(lines[:rapid.IntRange(0, len(lines)-1).Draw(t, "cut")]) != nil {
			t.Fatal("a file that was cut short was read")
		}
	})
}

func FuzzLoad(f *testing.F) {
	f.Add((&Write{Path: "/a", File: fileWith("x")}).lines())
	f.Fuzz(func(t *testing.T, data []byte) {
		if w := Parse(data); w != nil && !strings.HasPrefix(w.Path, "/") {
			t.Errorf("%q is no real path", w.Path)
		}
	})
}

func TestRunsSeeEachOthersWrites(t *testing.T) {
	dir := t.TempDir()
	first, second := Open(dir), Open(dir)
	second.Refresh()
	for _, name := range []string{"/ws/a/.envrc", "/ws/ab/.envrc"} {
		if err := first.Put(&Write{Path: name, File: fileWith(name)}); err != nil {
			t.Fatal(err)
		}
	}
	second.Refresh()
	if err := second.Move("/ws/a", "/ws/b"); err != nil {
		t.Fatal(err)
	}
	if got, want := Open(dir).Beneath("/ws"), []string{"/ws/ab/.envrc", "/ws/b/.envrc"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if w := Open(dir).Get("/ws/b/.envrc"); w == nil || string(w.Data) != "/ws/a/.envrc" {
		t.Errorf("the moved write is %v", w)
	}
}

func TestCheckoutThatHasLeftItsWorkTreeIsNotStaged(t *testing.T) {
	top := t.TempDir() + "/a/long/way/down"
	w := &Write{Path: "/out/.envrc", Checkout: Checkout{Top: top, GitDir: top + "/.git"}, IsGits: true}
	if w.InIndex() != Unstaged || w.isInRecentCommit() {
		t.Error("git has a file outside its work tree")
	}
}
