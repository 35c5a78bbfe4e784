package commandrules

import "strings"

// answer is a three-valued truth. min is "and", and max is "or".
type answer uint8

const (
	no answer = iota
	maybe
	yes
)

func known(truth bool) answer {
	if truth {
		return yes
	}
	return no
}

// hole stands for an unknown stretch in a word's text. No real argument can contain it.
const hole = "\x00"

// doubt says how much of a word is unknown, least first.
type doubt uint8

const (
	literal doubt = iota
	assumed       // no hole, but it depends on a variable such as HOME
	names         // its holes are parts of file names or numbers, and it may be several words
	opaque        // one word, whose holes may be anything
	split         // any number of words
)

// word is an argument, as far as it is known.
type word struct {
	text  string
	doubt doubt
}

func literals(texts []string) []word {
	words := make([]word, len(texts))
	for i, text := range texts {
		words[i].text = text
	}
	return words
}

func (w word) isKnown() bool { return w.doubt <= assumed }

// start returns the text before the first hole.
func (w word) start() string {
	start, _, _ := strings.Cut(w.text, hole)
	return start
}

// from returns the word without its first bytes, which must be known.
func (w word) from(offset int) word {
	w.text = w.text[offset:]
	if w.doubt != split && !strings.Contains(w.text, hole) {
		w.doubt = min(w.doubt, assumed)
	}
	return w
}

// shown returns the word as a message shows it.
func (w word) shown() string {
	const longest = 200
	return strings.ReplaceAll(w.text[:min(len(w.text), longest)], hole, "*")
}

func (w word) isOption() bool { return len(w.text) > 1 && w.text[0] == '-' }

// mayBeOption reports whether an unknown part of the word could make it an option.
func (w word) mayBeOption() bool { return w.doubt == split || strings.HasPrefix(w.text, hole) }

// fits matches the word against a glob.
func (w word) fits(pattern string) answer {
	if w.isKnown() {
		return known(matches(pattern, w.text))
	}
	if w.doubt != split && !strings.Contains(pattern, "?") && matches(pattern, w.text) {
		return yes
	}
	before, after := fixedEnds(pattern, "*?")
	start, end := fixedEnds(w.text, hole)
	if w.doubt == split {
		end = ""
	}
	if (strings.HasPrefix(before, start) || (before != pattern && strings.HasPrefix(start, before))) &&
		(strings.HasSuffix(after, end) || (after != pattern && strings.HasSuffix(end, after))) {
		return maybe
	}
	return no
}

func (w word) fitsAny(patterns []string) (best answer) {
	for _, pattern := range patterns {
		best = max(best, w.fits(pattern))
	}
	return best
}

// fixedEnds returns the text before the first wildcard, and after the last.
func fixedEnds(text, wildcards string) (start, end string) {
	first := strings.IndexAny(text, wildcards)
	if first < 0 {
		return text, text
	}
	return text[:first], text[strings.LastIndexAny(text, wildcards)+1:]
}

// matches reports whether text matches a glob with * and ?. A slash is a character like any other.
func matches(pattern, text string) bool {
	p, t, star, resume := 0, 0, -1, 0
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume, p = p, t, p+1
		case p < len(pattern) && (pattern[p] == text[t] || pattern[p] == '?'):
			p, t = p+1, t+1
		case star < 0:
			return false
		default:
			resume++
			p, t = star+1, resume
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// listed reports whether name matches any glob in a space-separated list.
func listed(list, name string) bool {
	// Most names are in no list, and most lists have no glob.
	if strings.IndexByte(list, '*') < 0 && strings.IndexByte(list, '?') < 0 && !strings.Contains(list, name) {
		return false
	}
	for list != "" && name != "" {
		pattern, rest, _ := strings.Cut(list, " ")
		list = rest
		if (pattern[0] == name[0] || pattern[0] == '*') && matches(pattern, name) {
			return true
		}
	}
	return false
}

// joined returns words as the one string that eval or ssh would make of them.
func joined(words []word) (all word) {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
		all.doubt = max(all.doubt, w.doubt)
	}
	all.text = strings.Join(texts, " ")
	return all
}
