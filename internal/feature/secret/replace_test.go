package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func wrap(text string, width int) (lines string) {
	for line := range slices.Chunk([]byte(text), width) {
		lines += string(line) + "\n"
	}
	return lines
}

// encodings are those that both scrubbing and scanning see through.
var encodings = map[string]func(string) string{
	"plain":       func(text string) string { return text },
	"base64":      func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
	"base64url":   func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) },
	"base64 wrap": func(text string) string { return wrap(base64.StdEncoding.EncodeToString([]byte(text)), 76) },
	"base64 URL":  func(text string) string { return url.QueryEscape(base64.StdEncoding.EncodeToString([]byte(text))) },
	"hex":         func(text string) string { return hex.EncodeToString([]byte(text)) },
	"HEX wrap":    func(text string) string { return wrap(strings.ToUpper(hex.EncodeToString([]byte(text))), 60) },
	"query":       url.QueryEscape,
	"path":        url.PathEscape,
	"all escaped": func(text string) string {
		return "%" + strings.ReplaceAll(strings.TrimSpace(wrap(hex.EncodeToString([]byte(text)), 2)), "\n", "%")
	},
	"JSON": func(text string) string {
		data, _ := json.Marshal(text)
		return string(data)
	},
}

func drawEncoding(t *rapid.T) func(string) string {
	return encodings[rapid.SampledFrom(slices.Sorted(maps.Keys(encodings))).Draw(t, "encoding")]
}

func writeInChunks(w io.WriteCloser, text string, size int) {
	for chunk := range slices.Chunk([]byte(text), size) {
		_, _ = w.Write(chunk)
	}
	_ = w.Close()
}

func TestAValueIsRedactedInAnyEncodingAndChunks(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		value := "Z" + rapid.StringMatching(`[a-zA-Y0-9 +/=&%"_-]{8,120}`).Draw(t, "value") + "Q"
		around := rapid.Custom(func(t *rapid.T) string {
			return strings.Repeat(".", rapid.IntRange(0, 9).Draw(t,
				"few")+rapid.SampledFrom([]int{0, 0, 0, 6000}).Draw(t, "many"))
		})
		encode, before, after := drawEncoding(t), around.Draw(t, "before"), around.Draw(t, "after")
		var r Replacer
		r.Redact(value, "<gone>")
		var out bytes.Buffer
		writeInChunks(r.Writer(&out), "start "+encode(before+value+after)+" end",
			rapid.IntRange(1, 200).Filter(func(size int) bool {
				return size > 50 || len(before+after) < 100
			}).Draw(t, "size"))
		left, right, found := strings.Cut(out.String(), "<gone>")
		if !found || !strings.HasPrefix(left, "start ") || !strings.HasSuffix(right, " end") ||
			len(left+right) > len(encode(before+after))+len("start  end")+16 {
			t.Fatalf("got %q", out.String())
		}
	})
}

func TestASwapKeepsTheEncoding(t *testing.T) {
	const value, other = "real/value+with=odd", "another-value-that-is-longer"
	var r Replacer
	r.Swap(value, other)
	for _, name := range []string{"plain", "base64", "hex", "query", "JSON"} {
		if got := r.Text(encodings[name](value)); got != encodings[name](other) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

// Otherwise a value could be learned a byte at a time.
func TestWhatIsHeldBackDoesNotDependOnTheValue(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		var one, other Replacer
		one.Swap("sk-abababab", "X")
		other.Swap("zz-12341234", "X")
		first, second := one.Stream(), other.Stream()
		for _, chunk := range rapid.SliceOf(rapid.SampledFrom([]string{"s", "k-", "sk-aba", "c2stYW", " ", "\n", "736b",
			strings.Repeat("x", 3000)})).Draw(t, "chunks") {
			if a, b := first.Next([]byte(chunk), false), second.Next([]byte(chunk), false); !bytes.Equal(a, b) {
				t.Fatalf("%q gave %d bytes for one value, and %d for the other", chunk, len(a), len(b))
			}
		}
	})
}

func TestOnlyTheLastWordIsHeldBack(t *testing.T) {
	var r Replacer
	r.Redact("sk-secret", "X")
	r.Redact("sk-secret-longer", "Y")
	s, long := r.Stream(), strings.Repeat("x", 70)
	for _, step := range [][2]string{
		{"data: s\n\n", "data: s\n\n"}, {long + "\n\n", long + "\n\n"}, {`{"a":"s"}`, `{"a":"s"}`},
		{"a line\n", "a line\n"},
		{"a sk-se", "a "}, {"e,", "sk-see,"}, {"sk-secret", ""}, {"-longer sk-secret,", "Y X,"},
	} {
		if got := string(s.Next([]byte(step[0]), false)); got != step[1] {
			t.Errorf("%q gave %q", step[0], got)
		}
	}
	if got, err := io.ReadAll(r.Reader(io.MultiReader(strings.NewReader("a sk-secre"),
		iotest.ErrReader(io.ErrUnexpectedEOF)))); string(got) != "a " || err == nil {
		t.Errorf("a stream that was cut gave %q, %v", got, err)
	}
}

func TestOtherFormsOfAValue(t *testing.T) {
	var r Replacer
	r.Redact("pässwörd", "X")
	r.Redact("-----BEGIN-----\nthe-first-long-line-of-it\nthe-second-long-line-of-it", "Y")
	if got := r.Text(`p\u00e4ssw\u00f6rd` +
		"\n+  the-first-long-line-of-it\n+  the-second-long-line-of-it"); got != "X\n+  Y\n+  Y" {
		t.Errorf("got %q", got)
	}
}

func FuzzReplace(f *testing.F) {
	f.Add("sk-secret%41", "a sk-secret%41 c2stc2VjcmV0JTQx", uint8(3))
	f.Fuzz(func(t *testing.T, value, text string, size uint8) {
		var r Replacer
		r.Redact(value, "\x00")
		var out bytes.Buffer
		writeInChunks(r.Writer(&out), text, int(size)+1)
		if len(value) >= Shortest && !strings.ContainsAny(value, "\x00\r\n") && strings.Contains(out.String(), value) {
			t.Errorf("got %q", out.String())
		}
	})
}
