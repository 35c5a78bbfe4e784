package paths

import (
	"strings"
	"unicode/utf8"
)

// Ligature is a single character that a Mac's disk takes for several letters. strings.EqualFold does not.
type Ligature struct{ Character, Letters string }

// Ligatures lists every character whose case folding is several ASCII letters.
var Ligatures = []Ligature{
	{"\ufb00", "ff"}, {"\ufb01", "fi"}, {"\ufb02", "fl"}, {"\ufb03", "ffi"}, {"\ufb04", "ffl"},
	{"\u00df", "ss"}, {"\u1e9e", "ss"}, {"\ufb05", "st"}, {"\ufb06", "st"},
}

// WithoutLigatures spells out each ligature in a name.
func WithoutLigatures(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return name
	}
	for _, ligature := range Ligatures {
		name = strings.ReplaceAll(name, ligature.Character, ligature.Letters)
	}
	return name
}

// fold spells in ASCII each character that a file system may take for ASCII letters. It allocates only if there is one.
func fold(name string) string {
	for i := range len(name) {
		if name[i] >= utf8.RuneSelf {
			return strings.ReplaceAll(strings.ReplaceAll(WithoutLigatures(name), "\u017f", "s"), "\u212a", "k")
		}
	}
	return name
}

// fits reports whether one element of a path fits an ASCII pattern, ignoring case. One * in the pattern stands for any
// text. The element has been through fold.
func fits(pattern, element string) bool {
	prefix, suffix, hasStar := strings.Cut(pattern, "*")
	if !hasStar {
		return len(element) == len(pattern) && strings.EqualFold(element, pattern)
	}
	return len(element) >= len(prefix)+len(suffix) && strings.EqualFold(element[:len(prefix)], prefix) &&
		strings.EqualFold(element[len(element)-len(suffix):], suffix)
}

// cutLast splits the last element off a path.
func cutLast(name string) (dir, element string) {
	slash := strings.LastIndexByte(name, '/')
	return name[:max(slash, 0)], name[slash+1:]
}

// endsWith reports whether the last elements of a path fit those of a pattern.
func endsWith(name, pattern string) bool {
	// Most paths differ in their last byte, and this runs for each element of each written path.
	if name != "" && pattern != "" {
		got, want := name[len(name)-1], pattern[len(pattern)-1]
		if got < utf8.RuneSelf && want != '*' && caseless(got) != caseless(want) {
			return false
		}
	}
	for pattern != "" {
		var want, element string
		pattern, want = cutLast(pattern)
		name, element = cutLast(name)
		if element == "" || !fits(want, fold(element)) {
			return false
		}
	}
	return true
}
