package gitrepo

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestExpandAgreesWithGit(t *testing.T) {
	repo, dir := newRepo(t, "", history+"git gc -q; echo loose > loose; git add .; git commit -qm loose")
	all := strings.Fields(testenv.Shell(t, dir, "git cat-file --batch-all-objects --batch-check='%(objectname)'"))
	testenv.Check(t, func(t *rapid.T) {
		digits := rapid.SampledFrom(all).Draw(t, "object")[:rapid.IntRange(4, 39).Draw(t, "length")]
		digits += rapid.SampledFrom([]string{"", "0", "f"}).Draw(t, "more")
		var got []string
		for _, id := range repo.Expand(digits) {
			got = append(got, hex.EncodeToString([]byte(id)))
		}
		slices.Sort(got)
		want := slices.DeleteFunc(slices.Clone(all), func(id string) bool { return !strings.HasPrefix(id, digits) })
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, and git has %q", got, want)
		}
	})
}

func TestCommitsInSteps(t *testing.T) {
	id := strings.Repeat("a", 40)
	for line, want := range map[string]string{
		"pick abcd added\n": "abcd", "fixup -C abcd # face": "abcd", "merge -C " + id + " topic # Merge": id,
		"p :/text": ":/text", "reset onto": "", "exec make abcd": "", "# pick abcd": "", "break": "", "": "",
	} {
		if got := strings.Join(commitsIn(line, true), " "); got != want {
			t.Errorf("%q names %q, want %q", line, got, want)
		}
	}
}

func FuzzMentions(f *testing.F) {
	f.Add("pick abcd text\n", true)
	repo := Open(f.TempDir())
	f.Fuzz(func(t *testing.T, line string, isStep bool) {
		for _, word := range commitsIn(line, isStep) {
			if !strings.Contains(line, word) || len(repo.Expand(word)) > 0 {
				t.Errorf("%q names %q", line, word)
			}
		}
	})
}
