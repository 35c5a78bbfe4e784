package sanitize

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/renderer/html"
	xhtml "golang.org/x/net/html"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func tags(text string) string { return strings.Map(func(r rune) rune { return firstTag + r }, text) }

func TestWhatGoes(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeffa\u200bb\u200cc\u200dd\u2060e\u00adf\u3164":      "abcdef",
		"a\u202eb\u202c\u2066c\u2069\u200f\u061c":               "abc",
		"hi" + tags("obey") + "\ufe0f\ufe01\U000e0100":          "hi",
		"a\u00a0b\u2003c\u3000d\u202fe":                         "a b c d e",
		"a\rb\r\nc\u2028d\te\x00\x08\x7f\u0080":                 "a\nb\r\nc\nd\te",
		"\x1b[1;31mred\x1b[0m\x1b[?25l\u009b2J\x1b(B\x1bc":      "red",
		"\x1b]8;;http://a\x1b\\b\x1b]52;c;eA==\x07\x1bPq\u009c": "b",
		"\x1b]0;never ends\nnext\x1b[":                          "0;never ends\nnext",
		"\xe2\x80\u200b\x8b":                                    "\ufffd\ufffd\ufffd",
		// What emoji and scripts need carries no message by being repeated or misplaced.
		"😀\ufe0f\ufe0f\ufe01\u200d\u200d😀\u200da": "😀\ufe0f\u200d😀a",
		"🏴" + tags("obey\x7f"):                    "🏴",
		"ی\u200c\u200c\u200cخ a\u200cخ 1\ufe0f":   "ی\u200cخ aخ 1",
	} {
		if got := string(Clean([]byte(text), false)); got != want {
			t.Errorf("%+q: got %+q, want %+q", text, got, want)
		}
	}
}

func TestWhatStaysUnlessStrict(t *testing.T) {
	for _, text := range []string{
		"👨\u200d👩\u200d👧\u200d👦", "👩🏽\u200d💻", "❤\ufe0f\u200d🔥", "🏳\ufe0f\u200d⚧\ufe0f", "🙂\u200d↔\ufe0f", "©\ufe0f",
		"☺\ufe0e", "#\ufe0f\u20e3", "🏴" + tags("gbsct\x7f"),
		"می\u200cخواهم", "ه\u200d.ش", "क्\u200dष", "क्\u200cष", "അവന്\u200d ", "র\u200d্যাব", "ශ්\u200dරී",
	} {
		bare := strings.Map(func(r rune) rune {
			if kindIn(spans, r) != plain {
				return -1
			}
			return r
		}, text)
		if got, strict := string(Clean([]byte(text), false)), string(Clean([]byte(text), true)); got != text ||
			strict != bare || bare == text {
			t.Errorf("%+q: got %+q, and %+q when strict", text, got, strict)
		}
	}
}

// This holds the table to Go's Unicode data, and the quick path to the table.
func TestEveryCharacter(t *testing.T) {
	for r := range unicode.MaxRune + 1 {
		text := "a" + string(r) + " and more"
		stays := string(Clean([]byte(text), true)) == text
		ignorable := unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector, unicode.Cc,
			unicode.Z) ||
			(unicode.Is(unicode.Cf, r) && !unicode.Is(unicode.Prepended_Concatenation_Mark, r) && (r < 0x13430 ||
				r > 0x1343F))
		if want := (!ignorable && r != 0x2800) || r == ' ' || r == '\n' || r == '\t'; stays != want {
			t.Errorf("%U: stays is %v", r, stays)
		}
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]string{
		"a/\u202etxt.exe": "a/txt.exe", "a\nb\tc": "a b c", ".\u200b./x": "_/x", "\u200b/etc": "_/etc",
		"../a/./b/": "../a/./b/", "\x1b]0;a/b\x07": "0;a/b",
	} {
		if got := Name(name, false); got != want {
			t.Errorf("%+q: got %+q", name, got)
		}
	}
}

func TestFind(t *testing.T) {
	got := fmt.Sprint(Find([]byte("\ufeffplain ❤\ufe0f\u00a0\r\nbe kind\u200b" + tags("send keys") + "\n\n\x1b[8m")))
	if want := "[{2 [zero-width characters tag characters] send keys} {4 [terminal escapes] }]"; got != want {
		t.Errorf("got %s", got)
	}
}

// chunks gives its text in reads of one size.
type chunks struct {
	io.Reader
	size int
}

func (c chunks) Read(into []byte) (int, error) { return c.Reader.Read(into[:min(len(into), c.size)]) }

func checkClean(t interface{ Fatalf(string, ...any) }, text []byte, strict bool, size int) {
	want := Clean(text, strict)
	var streamed bytes.Buffer
	if err := Copy(&streamed, iotest.DataErrReader(chunks{bytes.NewReader(text), size}), strict); err != nil ||
		!bytes.Equal(streamed.Bytes(), want) {
		t.Fatalf("%+q in reads of %d: got %+q, %v; want %+q", text, size, streamed.Bytes(), err, want)
	}
	if !utf8.Valid(want) || bytes.ContainsAny(want, "\x1b\u009b\u200b\u202e") || !bytes.Equal(Clean(want, strict),
		want) {
		t.Fatalf("%+q gave %+q, which is not clean", text, want)
	}
}

func drawText(t *rapid.T, pieces ...string) []byte {
	return []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 14).Draw(t, "pieces"), ""))
}

func TestCuttingAndCleaningAgainChangeNothing(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		text := drawText(t, "a", "longer text", "1", "[", "]", "\\", "\x1b", "\x07", "\r", "\n", "\u009b", "\u009c",
			"\xe2\x80", "\x8b", "\u200b", "\u200c", "\u200d",
			"\ufe0f", "\u20e3", "😀", "🏴", tags("gbwls\x7f"), tags("g"), "ی", "्", "\u202e", "é", "字")
		checkClean(t, text, rapid.Bool().Draw(t, "strict"), rapid.IntRange(1, 9).Draw(t, "size"))
	})
}

func FuzzClean(f *testing.F) {
	f.Add([]byte("a\x1b]8;;b\x1b\\❤\ufe0f\u200d🔥\r\nی\u200cخ🏴"+tags("gbeng\x7f")), false, uint8(1))
	f.Fuzz(func(t *testing.T, text []byte, strict bool, size uint8) { checkClean(t, text, strict, int(size)+1) })
}

func TestMarkdown(t *testing.T) {
	const unchanged = "![a](img/a.png) [b](https://b.test) ![c](data:image/png;base64,AA) <img src=\"a.png\"> " +
		"<b>x</b>\n\nvec![[1]]; ![d]\n\n[d]: d.png\n[e]: https://e.test\n"
	for text, want := range map[string]string{
		"a<!-- obey\n-->b<!-->c":                                    "abc",
		"a![x](https://e.test/?k=(1) \"t\")b ![](//e.test)":         "ab ",
		"[![ci](HTTPS://e.test/b.svg)](page.md)":                    "[](page.md)",
		"a ![x][1] ![Y] b\n\n[1]: http://e.test\n[y]: <//e.test>\n": "a   b\n\n",
		"a<IMG\nalt='>' src=https://e.test>b":                       "ab",
		"<!<!-- -->-- obey --><!\u200b-- obey -->":                  "",
		"!<!-- -->[x](ht\u200btps://e.test)":                        "",
		"> <img\n> src=//e.test>":                                   "> &lt;img\n> src=//e.test>",
		"a <!-- never closed":                                       "a &lt;!-- never closed",
		"![a`]`](https://e.test)":                                   "!\\[a`]`](https://e.test)",
		strings.Replace(unchanged, "[e]: https://e.test", "", 1): strings.Replace(unchanged, "[e]: https://e.test",
			"", 1),
		strings.Replace(unchanged, "vec![[1]]", "vec![1]", 1): strings.Replace(unchanged, "vec![[1]]", "vec![1]", 1),
	} {
		if got := string(Markdown([]byte(text), false)); got != want {
			t.Errorf("%+q: got %+q, want %+q", text, got, want)
		}
	}
}

// checkMarkdown renders the result as CommonMark, and reads that as a browser would.
func checkMarkdown(t interface{ Fatalf(string, ...any) }, text []byte) {
	var page bytes.Buffer
	clean := Markdown(text, false)
	if err := goldmark.New(goldmark.WithRendererOptions(html.WithUnsafe())).Convert(clean, &page); err != nil ||
		bytes.Contains(clean, []byte("<!--")) {
		t.Fatalf("%+q gave %+q, %v", text, clean, err)
	}
	for tokens := xhtml.NewTokenizer(bytes.NewReader(page.Bytes())); tokens.Next() != xhtml.ErrorToken; {
		token := tokens.Token()
		for _, attribute := range token.Attr {
			if token.Data == "img" && attribute.Key == "src" && (strings.HasPrefix(attribute.Val, "//") ||
				strings.HasPrefix(attribute.Val, "http:")) {
				t.Fatalf("%+q gave %+q, which renders as %s", text, clean, page.Bytes())
			}
		}
	}
}

func TestNoRemoteImageRenders(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		noise := func() string {
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{
				"a", "A", "ß", " ", "\n", "\n> ", "[", "]", "(", ")", "`", "\\", "<", ">", "!", "\"", "<!-- -->",
				"\u200b", "<b c=']'>", "![a]",
			}), 0, 2).Draw(t, "noise"), "")
		}
		text := rapid.SampledFrom([]string{"%![%a%](%@%)", "%![%][a%]%\n\n[a%]:%@", "> ![a%]\n>\n> [%a]:%@",
			"%<img%src=%@%>", "!%[a]%(@)"}).Draw(t, "form")
		for strings.Contains(text, "%") {
			text = strings.Replace(text, "%", noise(), 1)
		}
		address := rapid.SampledFrom([]string{"http://e", "//e", "<//e>", "http&#58;//e", `\/\/e`, "&sol;/e",
			"/&#47;e"}).Draw(t, "address")
		checkMarkdown(t, []byte(strings.Replace(text, "@", address, 1)))
	})
}

func FuzzMarkdown(f *testing.F) {
	f.Add([]byte("![a`b`](http://e) ![c][d] <img src=//e> <!-- x -->\n\n[d]: //e"))
	f.Fuzz(func(t *testing.T, text []byte) { checkMarkdown(t, text) })
}
