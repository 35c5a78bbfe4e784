package gitconfig

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestApplyKeepsWhatChangedSince(t *testing.T) {
	const base = "[core]\n\tbare = false\n\tpager = a\n[alias]\n\tx = y\n[include]\n\tpath = one\n"
	const data = "[core]\n\tbare = false\n\tpager = b\n\thooksPath = .husky/_\n" +
		"[include]\n\tpath = two\n[a \"B\"]\nc = ;"
	const current = "# mine\n[core]\n\tbare = true # why\n\tpager = c\n[alias]\n\tx = y\n\tz = w\n" +
		"[include]\n\tpath = own\n"
	const want = "# mine\n[core]\n\tbare = true # why\n\tpager = b\n\thookspath = .husky/_\n[alias]\n\tz = w\n" +
		"[include]\n\tpath = own\n\tpath = two\n[a \"B\"]\n\tc = \n"
	if got, err := Apply([]byte(current), []byte(base), []byte(data)); string(got) != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	removed, added := Changes([]byte("[a]\nb=1\nb=2\nc=3"), []byte("[a]\nc=3\nb=2\nb=1"))
	if moved := []Setting{{"a.b", "1"}}; !slices.Equal(removed, moved) || !slices.Equal(added, moved) {
		t.Errorf("removed %q, added %q", removed, added)
	}
}

func checkApply(t interface{ Fatalf(string, ...any) }, base, data string) {
	_, isBasePlain := ParseExact([]byte(base))
	want, isDataPlain := ParseExact([]byte(data))
	applied, err := Apply([]byte(base), []byte(base), []byte(data))
	if (err == nil) != (isBasePlain && isDataPlain) {
		t.Fatalf("%q to %q: %v", base, data, err)
	}
	got, exact := ParseExact(applied)
	if err == nil && (!exact || !maps.EqualFunc(ValuesOf(got), ValuesOf(want), slices.Equal)) {
		t.Fatalf("%q to %q gave %q", base, data, applied)
	}
}

func TestApplyToTheBaseGivesTheNewSettings(t *testing.T) {
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{
		"\n[a]", "\n[a \"B\\\"\"] ", "\n[a.b]\n", "\nk=1", "\n\tk = 2", "\r\nj=", "\nflag\n", " ; note", "\n# note\n",
		`" # "`, `\n`, "\\\n", "\n",
	}), 0, 10)
	testenv.Check(t, func(t *rapid.T) {
		base, data := strings.Join(pieces.Draw(t, "base"), ""), strings.Join(pieces.Draw(t, "data"), "")
		checkApply(t, "[a]k="+base, "[a]k="+data)
	})
}

func FuzzApply(f *testing.F) {
	f.Add("[a]\n# c\nk=1\\\n", "[a \"b\"]\nk=\" \"")
	f.Fuzz(func(t *testing.T, base, data string) { checkApply(t, base, data) })
}
