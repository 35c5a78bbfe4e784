package gitignore

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	pieces = []string{
		"a", "a", "b", "B", ".env", "/", "/", "*", "*", "**", "**/", "/**", "?", "[ab]", "[!a]", "[^b]", "[A-C]", "[B]",
		"[a/]", "[]a]", "[a-]", "[[:upper:]]", "[[:nope:]]", "[[:a]", "[", `\`, `\a`, `\B`, `\/`, `\ `, " ", "#", "\r",
	}
	files = []string{".env", "b", "B", "ab", "b ", "[", "a/.env", "a/B", "a/ab", "a/b/.env", "a/b/a", "aa/b/b"}
	// inDoubt finds the exceptions that versions of git read in different ways.
	inDoubt = regexp.MustCompile(`(?m)^[^*?[\\\n]*[^*?[\\/\n!]\*\*`)
)

func randomList(random *rand.Rand) (text string) {
	for range random.IntN(5) {
		if random.IntN(3) == 0 {
			text += "!"
		}
		for range 1 + random.IntN(3) {
			text += pieces[random.IntN(len(pieces))]
		}
		text += "\n"
	}
	return text
}

func TestMatchAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git is not installed")
	}
	top, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	git := func(input string, args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Stdin, cmd.Env = top, strings.NewReader(input), []string{"GIT_CONFIG_NOSYSTEM=1"}
		output, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(output)
	}
	git("", "init", "-q")
	// Each case has a folder of its own, so that one call of git judges them all.
	var cases [][]List
	var names []string
	for i := range 1500 {
		base := strconv.Itoa(i) + "/"
		lists := []List{{base, randomList(random)}, {base + "a/", randomList(random)}}
		_ = os.MkdirAll(filepath.Join(top, base, "a"), 0o755)
		for _, list := range lists {
			if err := os.WriteFile(filepath.Join(top, list.Base, ".gitignore"), []byte(list.Text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		for _, file := range files {
			cases, names = append(cases, lists), append(names, base+file)
		}
	}
	for _, ignoresCase := range []bool{false, true} {
		setting := "core.ignorecase=" + strconv.FormatBool(ignoresCase)
		output := git(strings.Join(names, "\x00"), "-c", setting, "check-ignore", "--stdin", "-z")
		ignored := slices.Sorted(strings.SplitSeq(output, "\x00"))
		for i, name := range names {
			_, want := slices.BinarySearch(ignored, name)
			got, _ := Match(cases[i], name, ignoresCase)
			mayDiffer := want && inDoubt.MatchString(cases[i][0].Text+cases[i][1].Text)
			if got != want && !mayDiffer {
				t.Errorf("with %s and %q, %q is ignored: %t", setting, cases[i], name, got)
			}
		}
	}
}

func FuzzLineHasTheLastWord(f *testing.F) {
	f.Add("!*\n[[:alpha:]-\\", "a b/[*].env ")
	f.Add("!**/a**/\\", "!a/#\n")
	f.Fuzz(func(t *testing.T, text, file string) {
		if file == "" || strings.HasSuffix(file, "/") || strings.Contains(file, "\x00") {
			return
		}
		if isIgnored, _ := Match([]List{{Text: text + "\n" + Line(file)}}, file, false); !isIgnored {
			t.Errorf("%q is not ignored after %q", file, text)
		}
	})
}
