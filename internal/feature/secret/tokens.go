package secret

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// class is a set of kinds of character.
type class uint8

const (
	digit class = 1 << iota
	lower
	upper
	dash   // - and _
	symbol // + and /
	lineEnd
	hexDigit
	// inRun is any character of wrapped base64.
	inRun

	alnum = digit | lower | upper
	word  = alnum | dash
)

type classes [256]class

var classTable = sync.OnceValue(func() *classes {
	var table classes
	for c, members := range map[class]string{
		digit: "0123456789", lower: "abcdefghijklmnopqrstuvwxyz", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
		dash: "-_", symbol: "+/", lineEnd: "\r\n", hexDigit: "0123456789abcdefABCDEF",
	} {
		for _, b := range []byte(members) {
			table[b] |= c | inRun
		}
	}
	return &table
})

// longestToken is as much of a token as is looked at.
const longestToken = 256

// span counts the characters of a class that text starts with, and gives all the classes that they have.
func span(text []byte, c class) (size int, seen class) {
	for table := classTable(); size < min(len(text), longestToken) && table[text[size]]&c != 0; size++ {
		seen |= table[text[size]]
	}
	return size, seen
}

// spanBack is span for the end of text.
func spanBack(text []byte, c class) (size int) {
	for table := classTable(); size < min(len(text), longestToken) && table[text[len(text)-1-size]]&c != 0; {
		size++
	}
	return size
}

// shape is a kind of token that starts with one of some prefixes.
type shape struct {
	kind, prefixes string
	body           class
	// least is the shortest body. If exact is set, a longer body does not count, since it is as likely to be a piece of
	// base64.
	least int
	exact bool
}

// shapes are tried in order, so a prefix must come before any shorter prefix of itself.
var shapes = []shape{
	{"anthropic", "sk-ant-", word, 20, false},
	{"openrouter", "sk-or-v1-", alnum, 32, false},
	{"openai", "sk-proj- sk-svcacct- sk-admin- sk-None-", word, 20, false},
	{"github", "ghp_ gho_ ghu_ ghs_ ghr_", alnum, 30, false},
	{"github", "github_pat_", word, 22, false},
	{"google", "AIza", word, 35, true},
	{"google", "ya29. GOCSPX-", word, 24, false},
	{"aws", "AKIA ASIA", upper | digit, 16, true},
	{"slack", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-1-", word, 10, false},
	{"slack", "hooks.slack.com/services/", alnum | symbol, 40, false},
	{"discord", "discord.com/api/webhooks/ discordapp.com/api/webhooks/", word | symbol, 70, false},
}

// finder returns where a token starts and ends, given where its anchor is. The end is 0 if there is none.
type finder struct {
	kind, anchor string
	find         func(text []byte, at int, isDecoded bool) (start, end int)
}

type finders struct {
	filter, triples gramFilter
	byGram          map[uint32][]finder
}

var allFinders = sync.OnceValue(func() *finders {
	all := &finders{byGram: map[uint32][]finder{}}
	add := func(f finder) {
		gram := gramAt([]byte(f.anchor))
		all.filter.add(gram)
		all.triples.add(gram & firstThree)
		all.triples.add(gram >> 8)
		all.byGram[gram] = append(all.byGram[gram], f)
	}
	for _, s := range shapes {
		for prefix := range strings.FieldsSeq(s.prefixes) {
			add(finder{s.kind, prefix, func(text []byte, at int, isDecoded bool) (int, int) {
				return at, s.end(text, at, len(prefix), isDecoded)
			}})
		}
	}
	for b, c := range classTable() {
		if c&alnum != 0 {
			add(finder{"openai", "sk-" + string(rune(b)), findOldOpenAI})
		}
	}
	add(finder{"private-key", "-----BEGIN", findPEM})
	awsNames := []string{"secret_access_key", "SECRET_ACCESS_KEY", "ecretAccessKey", "AWS_SECRET_KEY", "aws_secret_key"}
	for _, name := range awsNames {
		find := func(text []byte, at int, _ bool) (int, int) { return findAWSSecret(text, at+len(name)) }
		add(finder{"aws", name, find})
	}
	return all
})

// startsWord reports whether a word starts at an offset. An escape such as \n, or a terminal's colour code, is a
// boundary.
func startsWord(text []byte, at int) bool {
	return at == 0 || classTable()[text[at-1]]&alnum == 0 || (at > 1 && text[at-2] == '\\') ||
		bytes.HasSuffix(bytes.TrimRight(text[max(at-32, 0):at-1], "0123456789;"), []byte("["))
}

// isWords is true for the likes of your-bot-token and dashboard-settings-v2.
func isWords(body []byte) bool {
	parts := bytes.FieldsFunc(body, func(r rune) bool { return r == '-' || r == '_' })
	return len(parts) > 2 && !slices.ContainsFunc(parts, func(part []byte) bool {
		_, seen := span(part, alnum)
		return len(part) > 14 || (len(part) > 10 && seen&alnum != lower) || seen&upper != 0
	})
}

func (s shape) end(text []byte, at, prefixSize int, isDecoded bool) int {
	body := at + prefixSize
	size, seen := span(text[body:], s.body)
	whole, _ := span(text[body:], s.body|alnum)
	switch {
	case size < s.least:
		return 0
	case !s.exact && isWords(text[body:body+size]) && (seen&digit == 0 || !startsWord(text, at)):
		return 0
	case !s.exact:
		return body + size
	case isDecoded || (whole == s.least && startsWord(text, at)):
		return body + s.least
	}
	return 0
}

func findOldOpenAI(text []byte, at int, _ bool) (start, end int) {
	body := at + len("sk-")
	size, seen := span(text[body:], alnum)
	if (size >= 20 && startsWord(text, at)) || (size >= 32 && seen&alnum == alnum) {
		return at, body + size
	}
	return 0, 0
}

// findPEM finds a private key, but not code that only mentions the header.
func findPEM(text []byte, at int, _ bool) (start, end int) {
	label, rest, found := bytes.Cut(text[at+len("-----"):min(len(text), at+longestToken)], []byte("-----"))
	if !found || !bytes.Contains(label, []byte("PRIVATE")) || bytes.ContainsAny(label, "\n\"*(") {
		return 0, 0
	}
	// In source code, quotes and escapes come before the key's first line.
	size, _ := span(bytes.TrimLeft(rest[:min(len(rest), 128)], " \t\r\n\\rn\"'+,"), alnum|symbol)
	if rest = bytes.TrimLeft(rest, " "); len(rest) == 0 || classTable()[rest[0]]&lineEnd != 0 || size >= 16 {
		return at, min(len(text), at+longestToken)
	}
	return 0, 0
}

func findAWSSecret(text []byte, afterName int) (start, end int) {
	for start = afterName; start < min(len(text), afterName+8) && strings.IndexByte(" \t=:\"'", text[start]) >= 0; {
		start++
	}
	size, seen := span(text[start:], alnum|symbol)
	if size == 40 && start > afterName && seen&(lower|upper) == lower|upper {
		return start, start + size
	}
	return 0, 0
}

// findByTail finds the tokens that have no prefix, given where their last part starts.
func findByTail(text []byte, tail int, isDecoded bool) (kind string, start, end int) {
	if tail == 0 || (text[tail-1] != ':' && text[tail-1] != '.') {
		return "", 0, 0
	}
	size, seen := span(text[tail:], word)
	head := text[:tail-1]
	if text[tail-1] == ':' {
		number := spanBack(head, digit)
		if number > 2 && isEscape(head, max(len(head)-number-1, 0)) {
			number -= 2
		}
		isKey := size == 35 || (size >= 33 && bytes.HasPrefix(text[tail:], []byte("AA"))) || (size > 35 && isDecoded)
		if isKey && number >= 8 && seen&upper != 0 {
			return "telegram", len(head) - min(number, 10), tail + min(size, 35)
		}
		return "", 0, 0
	}
	stamp := spanBack(head, word)
	head = head[:len(head)-stamp]
	if size < 27 || stamp < 6 || stamp > 7 || !bytes.HasSuffix(head, []byte(".")) {
		return "", 0, 0
	}
	// The first part is a number of 17 to 20 digits, in base64.
	head = head[:len(head)-1]
	for _, length := range []int{27, 26, 24, 23} {
		start = len(head) - length
		if length <= spanBack(head, word) && slices.Contains([]byte("MNO"), head[start]) {
			_, all := span(head[start:], word)
			if (all|seen)&digit != 0 || strings.IndexByte("DTjz", head[start+1]) >= 0 {
				return "discord", start, tail + size
			}
		}
	}
	return "", 0, 0
}
