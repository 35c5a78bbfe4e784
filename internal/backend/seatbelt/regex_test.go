package seatbelt

import (
	"path"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

func (l leaning) covers(glob, name string) bool {
	return slices.ContainsFunc(l.regexes(glob), func(regex string) bool { return matchRegex("^"+regex, "/"+name) })
}

// checkGlob holds that a denial covers no less than its glob, and an exception no more.
func checkGlob(t rapid.TB, glob, name string) {
	pattern := policy.Path{Root: "/r", Glob: glob}
	// The profile has a filter of its own for the path that a glob spells.
	if !doublestar.ValidatePattern(glob) || paths.Within("/r/"+name, pattern.String()) {
		return
	}
	covered := pattern.Covers("/r/" + name)
	if covered && !wide.covers(glob, name) {
		t.Fatalf("%q covers %q, and %q do not", glob, name, wide.regexes(glob))
	} else if !covered && narrow.covers(glob, name) {
		t.Fatalf("%q does not cover %q, and %q do", glob, name, narrow.regexes(glob))
	}
}

func TestGlobsLeanTheSafeWay(t *testing.T) {
	draw := func(t *rapid.T, parts ...string) string {
		names := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 2), 1, 3).Draw(t, "names")
		var joined []string
		for _, name := range names {
			joined = append(joined, strings.Join(name, ""))
		}
		return strings.Join(joined, "/")
	}
	testenv.Check(t, func(t *rapid.T) {
		glob := draw(t, "a", "é", "*", "**", "?", "{a,b/a}", "{,b}", "{**/a,*}", "[a-c]", "[!a]", `[\]+]`, `\*`, "+",
			"(", "$")
		for range 20 {
			checkGlob(t, glob, draw(t, "a", "b", "é", "\n", "*", "+", "]", "(", "$"))
		}
	})
}

func FuzzGlob(f *testing.F) {
	f.Add("**/{a,b/c}/*.pem", "x/b/c/d.pem")
	f.Add(`[!a-c]?\[`, "éé[")
	f.Fuzz(func(t *testing.T, glob, name string) {
		isClean := func(text string) bool {
			return text != "" && utf8.ValidString(text) && path.Clean("/"+text) == "/"+text
		}
		if len(glob) < 24 && len(name) < 64 && isClean(glob) && isClean(name) {
			checkGlob(t, glob, name)
		}
	})
}

func TestGlobsAreNoWiderOrNarrowerThanNeeded(t *testing.T) {
	for _, c := range []struct {
		side       leaning
		glob, name string
		want       bool
	}{
		{wide, "**/*.pem", "a/b.PEM", true}, {wide, "**/café", "a/CAFE\u0301", true}, {wide, "*/class", "a/claß", true},
		{wide, "{**/a,**/b}", "c/d", false}, {wide, "*.pem", "a/b.pem", false}, {wide, "*.pem", "bxpem", false},
		{wide, "[a-c]", "d", false}, {wide, "**/秘密", "a/公開", false},
		{narrow, "**/{a,b}?.[a-c]", "x/y/b1.c/z", true}, {narrow, "*.pem", "a.PEM", false},
	} {
		if got := c.side.covers(c.glob, c.name); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
