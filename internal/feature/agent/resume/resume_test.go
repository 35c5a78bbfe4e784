package resume

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestKept(t *testing.T) {
	flags := []string{"-m=", "--model=", "--oss", "--add-dir..."}
	for args, want := range map[string]string{
		"exec --oss -m a prompt":             "--oss -m a",
		"--resume old --model=a -p prompt":   "--model=a",
		"--add-dir a b --verbose -ma --oss":  "--add-dir a b -ma --oss",
		"--add-dir=a prompt -- --model text": "--add-dir=a",
		"prompt --model":                     "",
	} {
		if got := strings.Join(Kept(flags, strings.Fields(args)), " "); got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestArgumentsTakeOnlyAPlainSession(t *testing.T) {
	form := []string{"--resume={session}"}
	for _, id := range []string{"", "--dangerous", "a b", "$(id)", "../a", "a\n", strings.Repeat("a", 101)} {
		if got := Arguments(form, id); got != nil {
			t.Errorf("%q gave %q", id, got)
		}
	}
	if !slices.Equal(Arguments(form, "ses_1-a"), []string{"--resume=ses_1-a"}) || Arguments([]string{"-c"}, "") == nil {
		t.Error("a session cannot be resumed")
	}
}

var patterns = []*regexp.Regexp{regexp.MustCompile(`^Resume with:$`), regexp.MustCompile(`^own -r (\S+)$`)}

func TestFindAdvice(t *testing.T) {
	const advice = "\x1b[2mResume with:\x1b[22m\r\nown -r s1\r\n"
	for output, want := range map[string]Advice{
		"tokens: 5\r\n" + advice + "\x1b]0;a title\a\x1b[?25h": {"s1", "\r\x1b[2A\x1b[J"},
		"frame\x1b[?1049l" + advice + "a failure\r\n":          {"s1", "\r\x1b[3A\x1b[Ja failure\r\n"},
		"own -r " + strings.Repeat("a", 14) + "\n":             {strings.Repeat("a", 14), "\r\x1b[2A\x1b[J"},
		"own -r " + strings.Repeat("語", 7) + "\n":              {strings.Repeat("語", 7), "\r\x1b[2A\x1b[J"},
		"own -r s1":                           {"s1", "\r\x1b[J"},
		advice + strings.Repeat("\n", 8):      {"s1", ""}, // it has scrolled away
		advice + "\x1b[5;1H":                  {},         // it was part of a frame
		advice + strings.Repeat("more\n", 12): {},
		"say own -r s1\n":                     {},
	} {
		if got := FindAdvice(output, patterns, 20, 10); got != want {
			t.Errorf("%q: got %q, want %q", output, got, want)
		}
	}
}

func TestWhatIsAroundTheAdviceStays(t *testing.T) {
	inBox := []*regexp.Regexp{regexp.MustCompile(`own -r (\S+)`)}
	want := Advice{"s1", "\r\x1b[2A\x1b[J│           │\r\n╰───────────╯\r\n"}
	if got := FindAdvice("│ own -r s1 │\n╰───────────╯\n", inBox, 20, 10); got != want {
		t.Errorf("got %q", got)
	}
}

// The eraser bypasses the terminal's filter, so it must repeat no control of the sandbox's.
func checkEraser(t *testing.T, output string) {
	t.Helper()
	var tail Tail
	for chunk := range slices.Chunk([]byte(output), 7) {
		_, _ = tail.Write(chunk)
	}
	if !strings.HasSuffix(output, tail.String()) || len(tail.String()) != min(len(output), tailSize) {
		t.Errorf("the tail of %q is %q", output, tail.String())
	}
	eraser := FindAdvice(tail.String(), patterns, 20, 50).Eraser
	if !regexp.MustCompile(`^(\r(\x1b\[[1-4]?\dA)?\x1b\[J(\PC*\r\n)*)?$`).MatchString(eraser) {
		t.Errorf("%q gave %q", output, eraser)
	}
}

func TestTheEraserIsInert(t *testing.T) {
	parts := []string{"\nown -r s\n", "\n", "\r", "\x1b", "]52;c;", "\a", "[", "2J", "\u009b", "\x9b", "\x7f", "text"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		output := strings.Repeat("x", random.IntN(3)*tailSize)
		for range random.IntN(30) {
			output += parts[random.IntN(len(parts))]
		}
		checkEraser(t, output)
	}
}

func FuzzTheEraserIsInert(f *testing.F) {
	f.Add("own -r s\n\x1b]52;c;\n")
	f.Fuzz(checkEraser)
}
