package undo

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestAncestryAgreesWithGit(t *testing.T) {
	testenv.Need(t, "git")
	for _, format := range []string{"sha1", "sha256"} {
		dir := t.TempDir()
		script := "git init -q --object-format=" + format +
			"; for m in 1 2 3; do git commit -q --allow-empty -m $m; done"
		commits := strings.Fields(testenv.Shell(t, dir, script+"; git rev-list HEAD"))
		newest, oldest := commits[0], commits[2]
		repo := gitrepo.Open(dir + "/.git")
		if !descends(repo, newest, oldest, 9) || descends(repo, oldest, newest, 9) {
			t.Errorf("%s: the commits are in the wrong order", format)
		}
		if descends(repo, newest, oldest, 1) {
			t.Errorf("%s: the search went past its limit", format)
		}
	}
}

func FuzzParents(f *testing.F) {
	f.Add([]byte("tree a\nparent b\n\nparent c\n"))
	f.Fuzz(func(_ *testing.T, data []byte) { parents(data) })
}
