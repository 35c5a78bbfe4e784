package secret

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

type encoding func(string) string

// escapings returns the ways that a value is written in text: as it is, in URLs, in JSON, and on a terminal.
func escapings() []encoding {
	all := []encoding{
		func(text string) string { return text },
		func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		url.QueryEscape, url.PathEscape,
	}
	// Libraries differ in what they leave alone.
	for _, left := range []string{"-_.~", "-_.~/", "-_.~!*'()", "-_.*", ""} {
		for _, digits := range []string{"%%%02X", "%%%02x"} {
			all = append(all, percent(left, digits, ""), percent(left, digits, "+"))
		}
	}
	for _, also := range []string{"", "/", "<>&"} {
		all = append(all, inJSON(also, unicode.MaxRune), inJSON(also, unicode.MaxASCII))
	}
	return all
}

// percent returns a URL encoding that leaves alone letters, digits and the characters in left. If left is empty, it
// escapes every byte. A space is written as forSpace, if that is set.
func percent(left, digits, forSpace string) encoding {
	return func(text string) string {
		var out []byte
		for _, b := range []byte(text) {
			switch {
			case left != "" && (classTable()[b]&alnum != 0 || strings.IndexByte(left, b) >= 0):
				out = append(out, b)
			case b == ' ' && forSpace != "":
				out = append(out, forSpace...)
			default:
				out = fmt.Appendf(out, digits, b)
			}
		}
		return string(out)
	}
}

// inJSON returns a JSON encoding that also escapes the characters in also, and those above highest.
func inJSON(also string, highest rune) encoding {
	return func(text string) string {
		var out []byte
		for _, r := range text {
			switch short := strings.IndexRune("\"\\\n\r\t", r); {
			case short >= 0:
				out = append(out, '\\', `"\nrt`[short])
			case r == '/' && also == "/":
				out = append(out, `\/`...)
			case r < ' ' || strings.ContainsRune(also, r) || r > highest:
				for _, unit := range utf16.AppendRune(nil, r) {
					out = fmt.Appendf(out, `\u%04x`, unit)
				}
			default:
				out = utf8.AppendRune(out, r)
			}
		}
		return string(out)
	}
}

// recodings returns hex, and base64 in each alphabet and at each alignment.
func recodings() []encoding {
	toHex := func(text string) string { return hex.EncodeToString([]byte(text)) }
	all := []encoding{toHex, func(text string) string { return strings.ToUpper(toHex(text)) }}
	padded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	toURLAlphabet := strings.NewReplacer("+", "-", "/", "_").Replace
	spellings := []encoding{strings.Clone, toURLAlphabet, url.QueryEscape, inJSON("/", unicode.MaxRune)}
	for _, encode := range []encoding{base64Core(0), base64Core(1), base64Core(2), padded} {
		for _, respell := range spellings {
			all = append(all, func(text string) string { return respell(encode(text)) })
		}
	}
	return all
}

// base64Core gives the characters that depend on a value alone, where shift other bytes come before it in a group.
func base64Core(shift int) encoding {
	return func(value string) string {
		text := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
		end := 8 * (shift + len(value)) / 6
		return text[min((8*shift+5)/6, end):end]
	}
}
