package vtfilter_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// These patterns are a second reading of the output, which shares nothing with the filter.
var (
	wrapper = regexp.MustCompile(`\x1bPtmux;((?:[^\x1b]|\x1b\x1b)*)\x1b\\`)
	pieces  = regexp.MustCompile(`\x1bP(\x1b\][^\x1b]*)\x1b\\`)
	token   = regexp.MustCompile(strings.ReplaceAll(`^(?:TEXT|[\x00\a\x08-\x0f]|\x1b\[[<-?]?[0-;]*[ -/]*[@-~]`+
		`|\x1b\]TEXT*(?:\a|\x1b\\)|\x1b[P_k]TEXT*\x1b\\|\x1b[ -/]+[0-~]|\x1b[0-OQ-WYZ\x60-jl-~])`,
		"TEXT", `[^\x00-\x1f\x7f-\x9f]`))
	forbidden = regexp.MustCompile(`^\x1b(?:\[0*2[01](?:;.*)?t|\[.*(?:i|\*y)$|\[\?(?:.*;)?0*2(?:;.*)?l|Z|%@| G` +
		`|\]0*(?:3|7|46|50|52|633|5113|5522)\b|\]1337;(?:Copy|Report)|\]9;7;|\]8;[^;]*;(?:file|ssh)` +
		`|P[\d;]*[|p@]|P\+p|P\$q.{3,}\x1b|_G(?:[^;]*,)?t=[fts])`)
)

// checkSafe fails unless shown is whole characters and whole sequences, none of them forbidden.
func checkSafe(shown string) error {
	if !utf8.ValidString(shown) {
		return fmt.Errorf("%q is not UTF-8", shown)
	}
	for wrapper.MatchString(shown) {
		shown = wrapper.ReplaceAllStringFunc(shown, func(whole string) string {
			return strings.ReplaceAll(wrapper.FindStringSubmatch(whole)[1], "\x1b\x1b", "\x1b")
		})
	}
	for rest := pieces.ReplaceAllString(shown, "$1"); rest != ""; {
		next := token.FindString(rest)
		if next == "" || forbidden.MatchString(next) {
			return fmt.Errorf("%q begins with something unfinished or forbidden", rest)
		}
		rest = rest[len(next):]
	}
	return nil
}

// checkFilter has the properties that hold for any input, cut into writes of any size.
func checkFilter(input string, size int) error {
	g := &gate{mayAsk: true}
	whole := filtered(g, input)
	var writes []string
	for chunk := range slices.Chunk([]byte(input), size) {
		writes = append(writes, string(chunk))
	}
	if split := filtered(g, writes...); split != whole {
		return fmt.Errorf("%q gives %q in one write, and %q in writes of %d", input, whole, split, size)
	}
	if again := filtered(g, whole); again != whole {
		return fmt.Errorf("%q gives %q, which gives %q", input, whole, again)
	}
	return checkSafe(whole)
}

func TestTheSecondReadingFindsHarm(t *testing.T) {
	for _, shown := range []string{"\x1b[21t", "\x05", "\u009b", "\x1b]2;a", forTmux(osc("52;c;?")), dcs(osc("52;;"))} {
		if checkSafe(shown) == nil {
			t.Errorf("%q counts as safe", shown)
		}
	}
}

func TestAnyOutputIsSafeHoweverItIsSplit(t *testing.T) {
	known := rapid.SampledFrom(slices.Concat(drawing, queries, copies, harmful))
	odd := rapid.SampledFrom([]string{
		"\x1b", "\x18", "\x1a", "\x05", "\n", "\a", "\x7f", "\x9b", "\x9c", "\xc2", "\u009d", st, "\x1bP", "\x1bPtmux;",
	})
	spliced := rapid.Custom(func(t *rapid.T) string {
		outer := known.Draw(t, "outer")
		at := rapid.IntRange(0, len(outer)).Draw(t, "at")
		return outer[:at] + rapid.OneOf(known, odd).Draw(t, "inner") + outer[at:]
	})
	part := rapid.OneOf(known, odd, spliced, rapid.Map(spliced, forTmux), rapid.Map(spliced, dcs), rapid.String())
	testenv.Check(t, func(t *rapid.T) {
		input := strings.Join(rapid.SliceOfN(part, 1, 20).Draw(t, "parts"), "")
		if err := checkFilter(input, rapid.IntRange(1, 16).Draw(t, "size")); err != nil {
			t.Fatal(err)
		}
	})
}

func TestWhatIsAllowedIsUnchanged(t *testing.T) {
	part := rapid.OneOf(rapid.SampledFrom(slices.Concat(drawing, queries, copies)), rapid.StringMatching(`\PC*`))
	testenv.Check(t, func(t *rapid.T) {
		input := strings.Join(rapid.SliceOf(part).Draw(t, "parts"), "")
		at := rapid.IntRange(0, len(input)).Draw(t, "at")
		if got := filtered(&gate{mayAsk: true, mayCopy: true}, input[:at], input[at:]); got != input {
			t.Fatalf("%q became %q", input, got)
		}
	})
}

func FuzzFilter(f *testing.F) {
	for _, seed := range slices.Concat(drawing, queries, copies, harmful) {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, size uint8) {
		if err := checkFilter(input, int(size)+1); err != nil {
			t.Fatal(err)
		}
	})
}
