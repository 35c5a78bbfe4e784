package protect

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

const hooksInTools = "[core]\nhooksPath = tools/hooks\n"

func TestNoProtectedFolderBecomesATop(t *testing.T) {
	top := testenv.Tree(t, map[string]string{
		".git/config": hooksInTools, ".vscode": "->editor", "empty/": "",
		"node_modules/unsearched/.git/config": "[core]\nhooksPath = h\n",
	})
	for dir, want := range map[string]bool{
		".claude": false, ".claude/skills/a": false, "a/.IDEA": false, "tools/hooks": false, "tools/hooks/a": false,
		"editor":                    false,
		"node_modules/unsearched/h": false, "a": true, "tools": true, ".claude/worktrees/a": true, ".codex": true,
	} {
		dir = top + "/" + dir
		rules := func() *Rules { return rulesFor(top, link.Rule{Kind: link.Unprotected, Path: top + "/.codex"}) }
		for class, file := range map[Class][2]string{
			Pointer:     {dir + "/.git", "gitdir: " + top + "/.git"},
			BackPointer: {top + "/.git/worktrees/a/gitdir", dir + "/.git"},
			Config:      {top + "/made/.git/config", "[core]\nworktree = " + dir + "\n"},
			Modules:     {top + "/.gitmodules", "[submodule \"a\"]\npath = " + dir[len(top)+1:] + "\n"},
		} {
			if err := rules().checkContentOf(file[0], class, nil, []byte(file[1]), sandboxOwned); (err == nil) != want {
				t.Errorf("%q: %v", file, err)
			}
		}
		r := rules()
		r.Approach(dir)
		if err := hostfs.With(top+"/empty", false, func(e hostfs.Entry) error {
			_, err := r.CheckGitDir(e, dir)
			return err
		}); (err == nil) != want {
			t.Errorf("%s as a git directory: %v", dir, err)
		}
		if got := r.Classify(dir+"/.git", unix.S_IFDIR).Class; (got == Free) != want || (got != Free && got != Fixed) {
			t.Errorf("%s/.git is of class %d", dir, got)
		}
	}
}

func TestAWorkTreeDoesNotBecomeAFolderOfHooks(t *testing.T) {
	top := testenv.Tree(t, map[string]string{
		".git/config": hooksInTools, "b/.git/config": "[core]\nworktree = ../../a/tools/hooks\n",
	})
	if rulesFor(top).checkPointer(top+"/a/.git", []byte("gitdir: ../.git")) == nil {
		t.Error("the pointer passes")
	}
}

// Such tops may be there already, from a run with no guard or with --unprotect.
func TestWhichTreeStandsForAPath(t *testing.T) {
	const module = "gitdir: ../../.git/modules/m"
	top := testenv.Tree(t, map[string]string{
		".git/config": hooksInTools, ".claude/.git": "gitdir: ../.git", "tools/.git": "gitdir: ../.git",
		".git/modules/m/config": "[core]\nworktree = ../../../.agents/m\n", ".agents/m/.git": module,
		".agents/copy/.git": module,
		".idea/made/.git/":  "", ".idea/users/.git/": "", "made/.git/": "",
		"adopted/.git/config":      "[core]\nhooksPath = h\n",
		".claude/worktrees/a/.git": "gitdir: ../../../.git/worktrees/a",
	})
	r := rulesFor(top)
	for _, dir := range []string{".idea/made", "made", "adopted"} {
		r.Made(top + "/" + dir + "/.git")
	}
	for name, want := range map[string]string{
		".claude/settings.json": "", ".claude/.mcp.json": "", "tools/hooks/pre-commit": "", ".agents/copy/a": "",
		".idea/made/a": "",
		".agents/m/a":  "/.agents/m", ".idea/users/a": "/.idea/users", "made/.envrc": "/made",
		"adopted/h/pre-commit":              "/adopted",
		".claude/worktrees/a/.claude/a":     "/.claude/worktrees/a",
		".claude/worktrees/a/tools/hooks/a": "/.claude/worktrees/a",
	} {
		r.Approach(top + "/" + name)
		if got := strings.TrimPrefix(r.TreeOf(top+"/"+name).Top, top); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
