package seatbelt

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Seatbelt's regexes have no flags, counts or look-ahead. These also avoid ".", which may not match a newline.
const (
	oneName  = "/[^/]+"
	anyDepth = "(/[^/]+)*"
	nameEnd  = "(/|$)"
	// nonASCII is one character beyond printable ASCII, whether the engine counts bytes or characters.
	nonASCII = "[^ -~]+"
)

func quote(r rune) string {
	if strings.ContainsRune(`\.+*?()|[]{}^$`, r) {
		return `\` + string(r)
	}
	return string(r)
}

func either(choices []string) string {
	if len(choices) == 1 {
		return choices[0]
	}
	return "(" + strings.Join(choices, "|") + ")"
}

// oneOf matches any of some characters. Only letters and digits go in brackets, where engines differ on escapes.
func oneOf(characters []rune) string {
	var plain string
	var choices []string
	for _, r := range characters {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			plain += string(r)
		} else {
			choices = append(choices, quote(r))
		}
	}
	if len(plain) > 1 {
		plain = "[" + plain + "]"
	}
	if plain != "" {
		choices = append(choices, plain)
	}
	return either(choices)
}

func casesOf(r rune) []rune {
	all := []rune{r}
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		all = append(all, other)
	}
	return all
}

// inAnyCase matches the spellings that a Mac's disk takes for text.
func inAnyCase(text string) (regex string) {
	for letters := []rune(text); len(letters) > 0; {
		// A ligature may start within another, as in "ffi", so all that overlap are spelled out together.
		size := 1
		for i := 0; i < size; i++ {
			for _, ligature := range ligaturesAt(letters[i:]) {
				size = max(size, i+len(ligature.Letters))
			}
		}
		size = min(size, longestOverlap)
		regex += spellingsOf(letters[:size])
		letters = letters[size:]
	}
	return regex
}

// longestOverlap bounds the letters that are spelled out together, as their spellings grow exponentially.
const longestOverlap = 4

func ligaturesAt(letters []rune) (found []paths.Ligature) {
	for _, ligature := range paths.Ligatures {
		if strings.EqualFold(string(letters[:min(len(ligature.Letters), len(letters))]), ligature.Letters) {
			found = append(found, ligature)
		}
	}
	return found
}

func spellingsOf(letters []rune) string {
	if len(letters) == 0 {
		return ""
	}
	choices := []string{oneOf(casesOf(letters[0])) + spellingsOf(letters[1:])}
	for _, ligature := range ligaturesAt(letters) {
		choices = append(choices, ligature.Character+spellingsOf(letters[len(ligature.Letters):]))
	}
	return either(choices)
}

func exactly(text string) (regex string) {
	for _, r := range text {
		regex += quote(r)
	}
	return regex
}

// leaning is the side to err on, where a regex cannot say just what a glob does.
type leaning uint8

const (
	narrow leaning = iota // for an exception
	wide                  // for a denial
)

// regexes returns expressions for the paths that a valid glob covers. Each starts at the slash after the glob's root.
func (l leaning) regexes(glob string) (all []string) {
	spellings := []string{glob}
	if l == wide {
		spellings = append(spellings, norm.NFC.String(glob), norm.NFD.String(glob))
	}
	for _, spelling := range spellings {
		for _, flat := range withoutBraces(spelling) {
			// The glob's own matcher may or may not take a ** that touches a brace for any depth.
			isUnclear := flat != spelling && strings.Contains(flat, "**") && touchesBrace(spelling)
			if isUnclear && l == narrow {
				continue
			}
			if regex, ok := l.translate(flat, isUnclear); ok && !slices.Contains(all, regex) {
				all = append(all, regex)
			}
		}
	}
	return all
}

func touchesBrace(glob string) bool {
	pairs := []string{"**{", "**}", "**,", "{**", "}**", ",**", "*{*", "*}*"}
	return slices.ContainsFunc(pairs, func(pair string) bool { return strings.Contains(glob, pair) })
}

// token returns the length of the escape, class or byte that a glob starts with.
func token(glob string) int {
	switch glob[0] {
	case '\\':
		return min(2, len(glob))
	case '[':
		for i := 1; i < len(glob); i++ {
			switch glob[i] {
			case '\\':
				i++
			case ']':
				return i + 1
			}
		}
	}
	return 1
}

func withoutBraces(glob string) (flat []string) {
	var depth, open, from int
	var choices []string
	for i := 0; i < len(glob); i += token(glob[i:]) {
		switch c := glob[i]; {
		case c == '{':
			depth++
			if depth == 1 {
				open, from = i, i+1
			}
		case c == ',' && depth == 1:
			choices = append(choices, glob[from:i])
			from = i + 1
		case c == '}' && depth > 1:
			depth--
		case c == '}' && depth == 1:
			for _, choice := range append(choices, glob[from:i]) {
				flat = append(flat, withoutBraces(glob[:open]+choice+glob[i+1:])...)
			}
			return flat
		}
	}
	return []string{glob}
}

// translate turns a glob with no braces into a regex. It returns false if it finds no path that matches. With
// starsCross, a ** within a name may also cross folders.
func (l leaning) translate(glob string, starsCross bool) (regex string, ok bool) {
	var text string
	put := func(part string) {
		if l == wide {
			regex += inAnyCase(text) + part
		} else {
			regex += exactly(text) + part
		}
		text = ""
	}
	for rest := "/" + glob; rest != ""; {
		size := token(rest)
		switch {
		case rest == "/**" && l == narrow:
			put(oneName)
			size = len(rest)
		case strings.HasPrefix(rest, "/**/") || rest == "/**":
			put(anyDepth)
			size = len("/**")
		case starsCross && strings.HasPrefix(rest, "**"):
			put("[^/]*(/[^/]*)*")
			size = len(rest) - len(strings.TrimLeft(rest, "*/"))
		case rest[0] == '*':
			put("[^/]*")
		case rest[0] == '?' || (rest[0] == '[' && size > 1):
			class := l.class(rest[:size])
			if class == "" {
				return "", false
			}
			put(class)
		default:
			text += rest[size-1 : size]
		}
		rest = rest[size:]
	}
	put(nameEnd)
	return regex, true
}

// class asks the glob's own matcher about each printable character of ASCII.
func (l leaning) class(class string) string {
	var members []rune
	for r := ' '; r <= '~'; r++ {
		matches := func(r rune) bool { return doublestar.MatchUnvalidated("x"+class+"x", "x"+string(r)+"x") }
		if (l == narrow && r != '/' && matches(r)) || (l == wide && slices.ContainsFunc(casesOf(r), matches)) {
			members = append(members, r)
		}
	}
	var choices []string
	switch {
	case class == "?" && l == wide:
		choices = append(choices, "[^/]")
	case len(members) > 0:
		choices = append(choices, oneOf(members))
	}
	isNegated := class != "?" && (class[1] == '!' || class[1] == '^')
	isOpen := class == "?" || isNegated || strings.ContainsFunc(class, func(r rune) bool { return r < ' ' || r > '~' })
	if l == wide && isOpen {
		choices = append(choices, nonASCII)
	}
	if len(choices) == 0 {
		return ""
	}
	return either(choices)
}
