package landing

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestPut(t *testing.T) {
	testenv.Need(t, "git")
	const stage = "git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.envrc"
	for name, c := range map[string]struct {
		command, text string
		// want is the file, and then its tag in the index: S for skip-worktree.
		want   string
		isHeld bool
	}{
		"the host's version lands":  {"", "first\n", "first\nH", false},
		"another is held":           {"", "planted\n", "second\nH", true},
		"git's is held, and marked": {stage, "planted\n", "second\nS", true},
	} {
		t.Run(name, func(t *testing.T) {
			top := testenv.Tree(t, nil)
			testenv.Shell(t, top, `git init -q --template= .
				for text in first second; do echo $text > .envrc; git add .; git commit -qm $text; done`)
			before, _ := os.ReadFile(top + "/.git/index")
			testenv.Shell(t, top, c.command)
			after, _ := os.ReadFile(top + "/.git/index")

			rules := []link.Rule{{Kind: link.Workspace, Path: top}, {Kind: link.Guarded, Path: top}}
			state := testenv.Tree(t, map[string]string{"runs/records/": ""})
			lander := New(protect.New(rules, state+"/runs/records"), "")
			lander.NoteIndex(top+"/.git", before, after)
			version := Version{File: held.File{Mode: gitrepo.ModeFile, Data: []byte(c.text)}}
			if _, err := lander.Put(top+"/.envrc", version); err != nil {
				t.Fatal(err)
			}
			isHeld := false
			lander.Finish(origin.NoneSurvive, func(m *link.Message) {
				isHeld = isHeld || (m.Kind == link.Refused && m.RefusedKind() == link.HeldWrite)
			})
			got := testenv.Shell(t, top, "cat .envrc; git ls-files -t")
			if !strings.HasPrefix(got, c.want) || isHeld != c.isHeld {
				t.Errorf("got %q, and held is %v", got, isHeld)
			}
		})
	}
}
