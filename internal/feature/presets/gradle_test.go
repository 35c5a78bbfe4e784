package presets

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestPropertiesInEachSpelling(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\\`, ":", `\:`, "=", `\=`).Replace
	testenv.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[a:=\\/]{1,5}`)
		key, first, second := word.Draw(t, "key"), word.Draw(t, "first"), word.Draw(t, "second")
		text := "! a=b \\\n  " + escape(key) + rapid.SampledFrom([]string{"=", " : ", "\t"}).Draw(t, "separator") +
			escape(first) + rapid.SampledFrom([]string{"", "\\\n  "}).Draw(t, "break") + escape(second)
		if got := parseProperties(text); !slices.Equal(got, []property{{key, first + second}}) {
			t.Fatalf("%q: got %q", text, got)
		}
	})
}

func TestLiteralsAmongComments(t *testing.T) {
	between := rapid.SampledFrom([]string{" ", "// it's \"no\"\n", "/* 'no' */", "a / b", "'open\n"})
	testenv.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.SampledFrom([]string{"https://a.test/*", `a\"b`, "it's", ""})).Draw(t, "literals")
		source := ""
		for _, literal := range want {
			source += between.Draw(t, "between") + `"` + literal + `"`
		}
		if got := stringLiterals(source); !slices.Equal(got, want) {
			t.Fatalf("%q: got %q", source, got)
		}
	})
}

func FuzzGradleFiles(f *testing.F) {
	f.Add("a = 'b\\\n c' // \"d\"")
	f.Fuzz(func(t *testing.T, text string) {
		for _, literal := range stringLiterals(text) {
			if !strings.Contains(text, literal) {
				t.Fatalf("%q is made up", literal)
			}
		}
		if found := parseProperties(text); len(found) > strings.Count(text, "\n")+1 {
			t.Fatalf("%q are more than the lines", found)
		}
	})
}
