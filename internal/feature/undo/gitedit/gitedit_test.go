package gitedit

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func editorOf(dir string) Editor {
	justAct := func(_ string, act func() error) error { return act() }
	return Editor{Dir: dir + "/.git", Message: "test", WrapChange: justAct}
}

// asGitLists is what All should give.
const asGitLists = `echo "HEAD ref: $(git symbolic-ref HEAD)"
git for-each-ref --format='%(refname) %(objectname)' | grep -v '^refs/stash '
git stash list --date=raw --format='refs/stash@%H %gn <%ge> %gd%x09%gs' | sed 's|stash@{\(.*\)}|\1|' | tac`

func listed(store *gitrepo.RefStore) (text string) {
	for _, ref := range store.All() {
		text += ref.Name + " " + ref.Value + "\n"
	}
	return text
}

func TestEditedRefsAgreeWithGit(t *testing.T) {
	testenv.Need(t, "git")
	const sha256, reftable = "--object-format=sha256", "--ref-format=reftable"
	for _, options := range []string{"", sha256, reftable, reftable + " " + sha256} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			usage := testenv.Shell(t, dir, "git init -h 2>&1 || true")
			if strings.Contains(options, "reftable") && !strings.Contains(usage, "ref-format") {
				testenv.Lacks(t, "this test needs git 2.45 or later")
			}
			testenv.Shell(t, dir, "git init -q "+options+`; git commit -q --allow-empty -m one
				touch f; git add f; git commit -qm two
				export TZ=XYZ+3:30; for i in 1 2 3; do echo $i > f; git stash -q -m "number $i"; done
				git tag -am note v1`)
			commits := strings.Fields(testenv.Shell(t, dir, "git rev-list HEAD"))
			store, editor := gitrepo.OpenRefs(dir+"/.git"), editorOf(dir)
			stashes := store.Stashes()
			if len(stashes) != 3 {
				t.Fatalf("the stashes are %q", stashes)
			}
			testenv.CheckSlowly(t, func(t *rapid.T) {
				names := []string{"refs/heads/a", "refs/heads/d/e/f", "refs/tags/v1", "refs/remotes/o/x"}
				name := rapid.SampledFrom(names).Draw(t, "name")
				to := rapid.SampledFrom(append(commits, "")).Draw(t, "to")
				kept := rapid.SliceOfDistinct(rapid.SampledFrom(stashes), rapid.ID).Draw(t, "stashes")
				errs := editor.SetRefs([]Edit{{name, store.Get(name), to}})
				errs = append(errs, editor.SetStashes(store.Stashes(), kept))
				stale := editor.SetRefs([]Edit{{name, gitrepo.Broken, commits[0]}})
				if errs[0] != nil || errs[1] != nil || stale[0] == nil {
					t.Fatalf("got %v, and from a stale value %v", errs, stale)
				}
				gitCommands := []string{":", ":", "git pack-refs --all", "git fsck"}
				testenv.Shell(t, dir, rapid.SampledFrom(gitCommands).Draw(t, "git"))
				got, want := listed(store), testenv.Shell(t, dir, asGitLists)
				if got != want || store.Get(name) != to || !slices.Equal(store.Stashes(), kept) {
					t.Fatalf("got\n%s\nwant\n%s", got, want)
				}
			})
		})
	}
}

func TestMergedIndexAgreesWithGit(t *testing.T) {
	testenv.Need(t, "git")
	dir := t.TempDir()
	testenv.Shell(t, dir, "git init -q")
	repo := gitrepo.Open(dir + "/.git")
	draw := func(t *rapid.T, label string) (data []byte, lines map[string]string) {
		script := "rm -f .git/index; git read-tree --empty\n"
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`(a/){0,2}[c-e]{1,2}`), 0, 4, rapid.ID)
		for _, name := range names.Draw(t, label) {
			id := strings.Repeat(rapid.StringMatching(`[1-3]`).Draw(t, "id"), 40)
			script += rapid.SampledFrom([]string{
				fmt.Sprintf("git update-index --add --cacheinfo 100755,%s,%s\n", id, name),
				fmt.Sprintf("git update-index --add --cacheinfo 100644,%s,%s --skip-worktree %[2]s\n", id, name),
				fmt.Sprintf("printf '100644 %s %%s\\t%s\\n' 1 3 | git update-index --index-info\n", id, name),
			}).Draw(t, "how")
		}
		lines = map[string]string{}
		for line := range strings.Lines(testenv.Shell(t, dir, script+"git ls-files -st")) {
			_, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
			lines[name] += line
		}
		data, _ = os.ReadFile(dir + "/.git/index")
		return data, lines
	}
	testenv.CheckSlowly(t, func(t *rapid.T) {
		other, otherLines := draw(t, "changes")
		base, lines := draw(t, "base")
		changes, _ := ReadIndex(repo, other)
		merged, err := MergeIndex(repo, base, changes)
		if err != nil || os.WriteFile(dir+"/.git/index", merged, 0o644) != nil {
			t.Fatal(err)
		}
		var want []string
		for name := range otherLines {
			lines[name] = otherLines[name]
		}
		for _, text := range lines {
			want = slices.AppendSeq(want, strings.Lines(text))
		}
		got := slices.Sorted(strings.Lines(testenv.Shell(t, dir, "git ls-files -st")))
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Fatalf("got %q\nwant %q", got, want)
		}
	})
}

// FuzzMergeIndex checks that an index which is written anew stages the same.
func FuzzMergeIndex(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		repo := gitrepo.Open("/absent")
		merged, err := MergeIndex(repo, data, nil)
		if err != nil {
			return
		}
		before, _ := ReadIndex(repo, data)
		if after, err := ReadIndex(repo, merged); err != nil || !maps.Equal(before, after) {
			t.Errorf("%q became %q: %v", before, after, err)
		}
	})
}
