package gitignore

import (
	"slices"
	"strings"
)

// matchGlob is git's wildmatch for paths, which works on bytes. It tracks every position that the glob may have reached
// in the text, so no glob takes longer than the product of the two lengths.
func matchGlob(glob, text string, ignoresCase bool) bool {
	reached := make([]bool, len(text)+1)
	reached[0] = true
	for at := 0; at < len(glob); {
		if glob[at] == '*' {
			at = passStars(glob, at, text, reached)
			continue
		}
		size := 0
		for i := len(text) - 1; i >= 0; i-- {
			reached[i+1] = false
			if reached[i] {
				reached[i+1], size = matchByte(glob[at:], text[i], ignoresCase)
			}
		}
		reached[0] = false
		if !slices.Contains(reached, true) {
			return false
		}
		at += size
	}
	return reached[len(text)]
}

// passStars moves over a run of stars, and returns where the glob goes on.
func passStars(glob string, at int, text string, reached []bool) int {
	rest := strings.TrimLeft(glob[at:], "*")
	next := len(glob) - len(rest)
	isDouble := next-at > 1 && (at == 0 || glob[at-1] == '/')
	if isDouble && strings.HasPrefix(rest, "/") { // any number of whole folders
		for i := slices.Index(reached, true); i < len(text); i++ {
			reached[i+1] = reached[i+1] || text[i] == '/'
		}
		return next + 1
	}
	crosses := isDouble && (rest == "" || strings.HasPrefix(rest, `\/`))
	for i := range len(text) {
		reached[i+1] = reached[i+1] || (reached[i] && (crosses || text[i] != '/'))
	}
	return next
}

// matchByte compares a byte with the start of a glob, and returns how much of the glob that takes.
func matchByte(glob string, b byte, ignoresCase bool) (matches bool, size int) {
	wanted := glob[0]
	if ignoresCase {
		b, wanted = lower(b), lower(wanted)
	}
	switch wanted {
	case '?':
		return b != '/', 1
	case '\\':
		return len(glob) > 1 && glob[1] == b, 2
	case '[':
		matches, size = matchSet(glob, b, ignoresCase)
		return matches && b != '/', size
	}
	return wanted == b, 1
}

func lower(b byte) byte {
	if b >= 'A' && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}

// classes has pairs of bytes, each the ends of a range.
var classes = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f", "digit": "09", "graph": "!~",
	"lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "  \t\n\r\r", "upper": "AZ", "xdigit": "09AFaf",
}

// matchSet is matchByte for a set in brackets. A malformed one matches nothing.
func matchSet(glob string, b byte, ignoresCase bool) (matches bool, size int) {
	isBetween := func(low, high byte) bool {
		capital := b - 'a' + 'A'
		return (low <= b && b <= high) || (ignoresCase && b >= 'a' && b <= 'z' && low <= capital && capital <= high)
	}
	isNegated := strings.HasPrefix(glob, "[!") || strings.HasPrefix(glob, "[^")
	first := 1
	if isNegated {
		first++
	}
	var previous byte // 0 unless a range may start there
	for at := first; at < len(glob); at++ {
		class, isClass := classAt(glob[at:])
		switch {
		case glob[at] == ']' && at > first:
			return matches != isNegated, at + 1
		case isClass && classes[class] == "":
			return false, 0
		case isClass:
			for ranges := classes[class]; ranges != ""; ranges = ranges[2:] {
				matches = matches || isBetween(ranges[0], ranges[1])
			}
			previous = 0
			at += len("[::") + len(class)
		case glob[at] == '-' && previous != 0 && at+1 < len(glob) && glob[at+1] != ']':
			at = pastBackslash(glob, at+1)
			matches = matches || isBetween(previous, glob[at])
			previous = 0
		default:
			at = pastBackslash(glob, at)
			previous = glob[at]
			matches = matches || previous == b
		}
	}
	return false, 0
}

// classAt reads a start such as [:digit:].
func classAt(glob string) (name string, isClass bool) {
	rest, isOpened := strings.CutPrefix(glob, "[:")
	if !isOpened {
		return "", false
	}
	inner, _, isClosed := strings.Cut(rest, "]")
	name, isClass = strings.CutSuffix(inner, ":")
	return name, isClass && isClosed
}

func pastBackslash(glob string, at int) int {
	if glob[at] == '\\' && at+1 < len(glob) {
		return at + 1
	}
	return at
}
