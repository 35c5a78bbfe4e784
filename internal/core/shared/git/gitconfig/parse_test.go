package gitconfig

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestParseAgreesWithGit(t *testing.T) {
	testenv.Need(t, "git")
	piece := rapid.SampledFrom([]string{
		"\n[Core]\n", "\n[a \"B\\\"c\"] ", "\n[a.B]", "\nhooksPath = ", "\r\n\tk=", "\nflag\n",
		"x", "y z", " ", `" q # "`, `\n`, `\\`, `\"`, "\\\n", " ; note", "#",
	})
	testenv.Check(t, func(t *rapid.T) {
		text := "\ufeff[s]\nk=" + strings.Join(rapid.SliceOfN(piece, 0, 10).Draw(t, "pieces"), "")
		git := exec.Command("git", "config", "--file", "-", "--list", "--null")
		git.Stdin = strings.NewReader(strings.TrimPrefix(text, "\ufeff"))
		listed, err := git.Output()
		if err != nil {
			return
		}
		var want []Setting
		for record := range strings.SplitSeq(strings.TrimSuffix(string(listed), "\x00"), "\x00") {
			key, value, hasValue := strings.Cut(record, "\n")
			if !hasValue {
				value = "true"
			}
			want = append(want, Setting{key, value})
		}
		if got := Parse([]byte(text)); !slices.Equal(got, want) {
			t.Fatalf("%q:\n got %q\nwant %q", text, got, want)
		}
	})
}

// FuzzParse also checks that no value can add a key to a file that Format writes.
func FuzzParse(f *testing.F) {
	f.Add("x\"\n[core]\n\tpager = \\evil ")
	f.Fuzz(func(t *testing.T, text string) {
		Parse([]byte(text))
		want := []Setting{{"user.name", text}}
		if got := Parse(Format(want)); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestIncludeLoopEnds(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{"config": "[include]\npath = config\npath = config\n[a]\nb = c"})
	var loader Loader
	loader.Load(dir + "/config")
	if len(loader.Values("a.b")) != maxFiles {
		t.Errorf("read it %d times", len(loader.Values("a.b")))
	}
}
