package vtfilter_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/vtfilter"
)

type gate struct {
	mayAsk, mayCopy bool
	dropped         int
}

func (g *gate) MayAsk(bool) bool { return g.mayAsk }
func (g *gate) MayCopy() bool    { return g.mayCopy }
func (g *gate) CopyDropped()     { g.dropped++ }

func filtered(g *gate, writes ...string) string {
	var shown bytes.Buffer
	filter := vtfilter.New(&shown, g)
	for _, data := range writes {
		_, _ = io.WriteString(filter, data)
	}
	return shown.String()
}

const st = "\x1b\\"

func osc(content string) string { return "\x1b]" + content + "\a" }
func dcs(content string) string { return "\x1bP" + content + st }
func apc(content string) string { return "\x1b_" + content + st }

func forTmux(content string) string {
	return dcs("tmux;" + strings.ReplaceAll(content, "\x1b", "\x1b\x1b"))
}

var (
	drawing = []string{
		"text", "\r\n\t\b\a", "Û✛日本🙂\ufffd", "\x1b7", "\x1b(0", "\x1bM", "\x1b[m", "\x1b[38:2::1:2:3;1m", "\x1b[2;3H",
		"\x1b[?1049h", "\x1b[?1006;1000h", "\x1b[?1005l", "\x1b[2 q", "\x1b[>4;2m", "\x1b[>1u", "\x1b[22;0;0t",
		osc("0;✳ title"), "\x1b]2;title" + st, "\x1bkname" + st, osc("8;id=1;https://example.com/?a;b"), osc("8;;"),
		osc("12;#ff0000"), osc("112"), osc("9;3 tests passed"), osc("9;4;1;50"), osc("777;notify;a;b"),
		osc("99;i=1:d=0:p=title;done"), osc("133;D;0"), osc("66;w=1; "), osc("22;pointer"),
		osc("1337;File=size=3;inline=1:AAAA"), dcs("0;1q#0;2;0;0;0~~-"), dcs("=1s"),
		apc("Ga=T,t=d,f=100,i=1,q=2;AAAA"), apc("Gm=0;AAAA"), forTmux(osc("9;done")), dcs(osc("9;done")),
	}
	queries = []string{
		"\x1b[c", "\x1b[>c", "\x1b[>0q", "\x1b[5n", "\x1b[6n", "\x1b[?996n", "\x1b[?u", "\x1b[?2026$p", "\x1b[14t",
		osc("11;?"), osc("4;0;?;1;?"), dcs("$q q"), dcs("+q4d73;6b75"), apc("Gi=31,s=1,v=1,a=q,t=d,f=24;AAAA"),
	}
	copies = []string{
		osc("52;c;aGk="), "\x1b]52;;aGk=" + st, osc("52;c;"), forTmux(osc("52;c;aGk=")),
		forTmux("\x1b]52;c;aGk=" + st), forTmux(forTmux(osc("52;c;aGk="))), dcs(osc("52;c;aGk=")),
	}
	harmful = []string{
		"\x05", "\x1bZ", "\x1b[21t", "\x1b[20t", "\x1b[021;0t", "\x1b[65557t", "\x1b[14;21t", "\x1b[3;0;0t",
		"\x1b[1;1;1;1;1;1*y", "\x1b[5i", "\x1b[?5i", "\x1b[?2l", "\x1b[?25;038h", "\x1b[?65574h", "\x1b[?1005h",
		"\x1b%@", "\x1b G", "\x1b[62;0\"p", "\x1b[1$w", "\x1b[2?1t", "\x1b[1?h", st,
		osc("52;c;?"), osc("052;c;?"), osc("52;c;?;"), osc("5522;type=read;Lg=="), osc("5522;type=write"),
		osc("5113;ac=send;id=a"), osc("50;?"), osc("50;font"), osc("7;file:///tmp"), osc("3;a=b"), osc("46;log"),
		osc("1337;Copy=:aGk="), osc("1337;CopyToClipboard="), osc("1337;ReportVariable=aGk="),
		osc("1337;File=name=YQ==:AAAA"), osc("1337;File=inline=1;inline=0:AAAA"), osc("9;7;calc"), osc("9;9;/tmp"),
		osc("99;i=a:p=?;"), osc("99;i=a:a=report;b"), osc("777;other;a"), osc("22;?a"), osc("4;1;?a"),
		osc("8;;file:///tmp/a.command"), osc("8;;ssh://a"), osc("133;C;cmdline=a"), osc("633;E;a"),
		osc("2;\u009c\u009b21t"), osc("2;\x9c"), osc("2;✛21t"),
		dcs("$q;touch a"), dcs("+q746f756368"), dcs("+p41"), dcs("1;1|17/6964"), dcs("1000p"), dcs("@kitty-cmd{}"),
		apc("Ga=T,t=f;L2E="), apc("Gt=d,t=t;L2E="), apc("Gt=s;L2E="), apc("Gi=touch"), "\x1b^a" + st, "\x1bXa" + st,
		forTmux("\x1b[21t"), forTmux(osc("52;c;?")), forTmux("\x1b[c"), forTmux("\x1b]52;c;"), dcs(osc("52;c;?")),
		dcs("\x1b]52;c") + dcs(";?\a"), forTmux(forTmux(forTmux(osc("2;a")))),
	}
)

func TestSequencesPassOnlyWhenTheyAreSafe(t *testing.T) {
	for _, g := range []gate{{}, {mayAsk: true}, {mayCopy: true}, {mayAsk: true, mayCopy: true}} {
		expect := func(sequences []string, passes bool) {
			for _, sequence := range sequences {
				want := "<>"
				if passes {
					want = "<" + sequence + ">"
				}
				if got := filtered(&g, "<"+sequence+">"); got != want {
					t.Errorf("with %+v, %q became %q", g, sequence, got)
				}
			}
		}
		expect(drawing, true)
		expect(queries, g.mayAsk)
		expect(copies, g.mayCopy)
		expect(harmful, false)
	}
}

func TestOddInputBecomesUnambiguous(t *testing.T) {
	for input, want := range map[string]string{
		"\x1b[2\n1t":            "\n",
		"\x1b[3\r\x051m":        "\r\x1b[31m",
		"\x1b\x00[2\x7f1t":      "\x00",
		"\x1b[2\x181t":          "1t",
		"\x1b]2;a\x1ab":         "b",
		"\x1b]2;a\nb\a":         osc("2;ab"),
		"\x1b]2;a\x1b[1m":       "\x1b[1m",
		"\x1b\x1b[21t[21t":      "[21t",
		"\x1b[2\x1b[21t1t":      "1t",
		"\x1b[2é1t":             "é1t",
		"\x9b21t":               "\ufffd21t",
		"\u009b21t":             "21t",
		"\xc2\x05\x9b21t":       "\ufffd\ufffd21t",
		"\xc0\x9b[21t":          "\ufffd\ufffd[21t",
		"\xe2\x9c\x1b[m":        "\ufffd\x1b[m",
		"a\x1b]2;never ended":   "a",
		"a\x1bPq\anever ended":  "a",
		"\x1bP\x1b[21t" + st:    "",
		"**\x18B00000000000000": "**B00000000000000",
	} {
		if got := filtered(&gate{mayAsk: true}, input); got != want {
			t.Errorf("%q became %q, want %q", input, got, want)
		}
	}
}

func TestLongSequencesAreDroppedWhole(t *testing.T) {
	g := &gate{mayCopy: true}
	long := strings.Repeat("0", 9<<20)
	if got := filtered(g, "\x1b["+long[:300]+"ma", osc("52;c;"+long), "b"); got != "ab" || g.dropped != 1 {
		t.Errorf("got %.20q, and %d dropped copies", got, g.dropped)
	}
}

func TestEachDroppedCopyIsReported(t *testing.T) {
	for _, sequence := range append([]string{osc("5522;type=write"), osc("1337;Copy=:aGk=")}, copies...) {
		var g gate
		filtered(&g, sequence)
		if g.dropped != 1 {
			t.Errorf("%q was reported %d times", sequence, g.dropped)
		}
	}
}

func TestALongCopyReachesScreenInPieces(t *testing.T) {
	whole := osc("52;c;" + strings.Repeat("aGkg", 500))
	var wrapped string
	for rest := whole; rest != ""; rest = rest[min(76, len(rest)):] {
		wrapped += dcs(rest[:min(76, len(rest))])
	}
	if got := filtered(&gate{}, wrapped); got != "" {
		t.Errorf("with no key, got %q", got)
	}
	var joined string
	for piece := range strings.SplitSeq(strings.TrimSuffix(filtered(&gate{mayCopy: true}, wrapped), st), st) {
		if len(piece) > 256 || (joined != "" && !strings.HasPrefix(piece, "\x1bPG")) {
			t.Errorf("a piece is %q", piece)
		}
		joined += strings.TrimPrefix(piece, "\x1bP")
	}
	if joined != whole {
		t.Errorf("screen would get %q", joined)
	}
}

func BenchmarkFilter(b *testing.B) {
	for _, sample := range []struct{ name, text string }{
		{"plain", "ok  \texample.com/project/internal/package\t0.412s\tcoverage: 81.5% of statements\r\n"},
		{"unicode", "│ 日本語のテキスト ── naïve café ✓ │\r\n"},
		{"screen", "\x1b[?2026h\x1b[?25l" +
			strings.Repeat("\x1b[12;40H\x1b[38;2;215;119;87m\x1b[48;5;236m│ func\x1b[0m \x1b[1mf\x1b[22m()\x1b[K", 10) +
			osc("8;;https://example.com/") + "link" + osc("8;;") + "\x1b(B\x1b[?25h\x1b[?2026l"},
	} {
		b.Run(sample.name, func(b *testing.B) {
			const readSize = 4096 // as from a pty
			data := bytes.Repeat([]byte(sample.text), readSize)
			filter := vtfilter.New(io.Discard, &gate{})
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				for rest := data; len(rest) > 0; rest = rest[readSize:] {
					_, _ = filter.Write(rest[:readSize])
				}
			}
		})
	}
}
