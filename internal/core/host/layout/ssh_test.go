package layout

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestSSHIncludes(t *testing.T) {
	for text, want := range map[string][]string{
		"Include a/*.conf\n":                      {"a/*.conf"},
		"Host x\n\tinclude=a  b # c\r\nINCLUDE d": {"a", "b", "d"},
		`Include = "a b" 'c"d' e\ f g#h i\*`:      {"a b", `c"d`, "e f", "g#h", `i\*`},
		"#Include a\nIncluded b\nInclude\nUser c": nil,
		`Include a "b`:                            {"a"},
	} {
		if got := sshIncludes(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

// checkQuoted holds that any names come back from a line on which they are quoted.
func checkQuoted(t rapid.TB, names ...string) {
	line := "Include"
	for _, name := range names {
		line += ` "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(name) + `"`
	}
	if got := sshIncludes(line); !slices.Equal(got, names) {
		t.Fatalf("%s: got %q, want %q", line, got, names)
	}
}

func TestQuotedIncludesComeBack(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		checkQuoted(t, rapid.SliceOf(rapid.StringMatching(`[a#"'\\ \t=*]+`)).Draw(t, "names")...)
	})
}

func FuzzSSHIncludes(f *testing.F) {
	f.Add(`Include = "a b" c\ d # e`)
	f.Fuzz(func(t *testing.T, text string) { checkQuoted(t, sshIncludes(text)...) })
}

func TestExpandInclude(t *testing.T) {
	root := testenv.Tree(t, map[string]string{
		"d/a.conf": "", "d/b.conf": "", "d/.c.conf": "", "d/a.bak": "", "e/f": "",
	})
	for pattern, want := range map[string]string{
		"d/*.conf": "d/a.conf d/b.conf", "d/[!a].conf": "d/b.conf", "d/.*": "d/.c.conf", "?/f*": "e/f",
		"d/%h.bak": "d/a.bak", "${DIR}/a.b*": "d/a.bak", "absent/*": "", "d/[": "",
	} {
		names := expandInclude(root + "/" + pattern)
		slices.Sort(names)
		if got := strings.ReplaceAll(strings.Join(names, " "), root+"/", ""); got != want {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}
