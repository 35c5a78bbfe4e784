package protect

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestOnlyNewValuesAreNoted(t *testing.T) {
	const old = "A_TOKEN=users-own\nB_KEY=\n"
	got := newValues(old, "MOVED=users-own\nB_KEY='made'\r\nexport C = \"x y\"\nD=first\nD=second\n# text\n")
	if want := map[string]string{"B_KEY": "made", "C": "x y", "D": "second"}; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func checkNewValues(t *testing.T, old, text string) {
	t.Helper()
	values := newValues(old, text)
	if len(values) > 32 {
		t.Fatalf("%d values are noted", len(values))
	}
	for key, value := range values {
		if strings.Contains(old, value) || !strings.Contains(text, value) {
			t.Fatalf("%q=%q is noted for %q after %q", key, value, text, old)
		}
	}
}

func TestNotedValuesComeFromTheEdit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "b", "c", "=", "=", "\n", "\r\n", " ", `"`, "'", "export "}
	text := func() string {
		var b strings.Builder
		for range random.IntN(600) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		return b.String()
	}
	for range 500 {
		old := text()
		checkNewValues(t, old, old+text())
	}
}

func FuzzNewValues(f *testing.F) {
	f.Add("A=1\n", "A=1\nexport B='2'\n")
	f.Fuzz(checkNewValues)
}
