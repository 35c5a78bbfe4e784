package protect

import (
	"strings"
	"testing"
)

func TestWorkTreeOutsideNamesItsGrant(t *testing.T) {
	r := &Rules{workspace: "/h/src/app"}
	for dir, want := range map[string]string{
		"/h/src/fix": "--write /h/src/fix after `mkdir /h/src/fix`",
		"/h/.ssh":    "--unprotect .git/worktrees/fix/gitdir",
		"/h":         "--unprotect .git/worktrees/fix/gitdir",
	} {
		verdict := Verdict{Class: BackPointer, Reason: outsideTreeReason + r.howToAddTree(dir)}
		if got := r.Hint("/h/src/app/.git/worktrees/fix/gitdir", verdict); !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q", dir, got)
		}
	}
}
