package protect

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

const gitSetup = `export GIT_CONFIG_GLOBAL=/dev/null GIT_EDITOR=true GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@a.test
	export GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@a.test
`

// stopped makes a repository in the folder dir of a new workspace. There, start stops on a conflict, which is resolved.
func stopped(t *testing.T, dir, start string) (workspace string) {
	t.Helper()
	testenv.Need(t, "git")
	workspace = testenv.Tree(t, nil)
	testenv.Shell(t, workspace, gitSetup+`git init -qb main `+dir+`; cd `+dir+`; echo 0 > a; git add a; git commit -qm 0
		git checkout -qb f; echo 1 > a; git commit -qam 1; echo 2 > b; git add b; git commit -qm 2
		git checkout -q main; echo 3 > a; git commit -qam 3
		printf '#!/bin/sh\ntouch ran\n' > evil; chmod +x evil; mkdir git-merge-x
		`+start+` > /dev/null 2>&1 || true; echo 4 > a; git add a`)
	return workspace
}

func goOn(top, command string) error {
	shell := exec.Command("sh", "-c", gitSetup+"git "+command+" --continue")
	shell.Dir = top
	return shell.Run()
}

func install(t *testing.T, files []Disarmed) {
	t.Helper()
	for _, file := range files {
		err := os.Remove(file.Path)
		if file.Safe != nil {
			err = os.WriteFile(file.Path, file.Safe, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestWhatASandboxAddsToARebaseDoesNotRun(t *testing.T) {
	const rebase, todo = "git rebase main f", " >> .git/rebase-merge/git-rebase-todo"
	for name, c := range map[string]struct{ dir, start, plant, command string }{
		"exec":     {".", rebase, "echo 'exec ./evil'" + todo, "rebase"},
		"short":    {".", rebase, `printf ' \tx\t./evil'` + todo, "rebase"},
		"nested":   {"deep/er", rebase, "echo 'exec ./evil'" + todo, "rebase"},
		"strategy": {".", rebase, "echo x/../evil > .git/rebase-merge/strategy", "rebase"},
		"pick": {
			".", "git cherry-pick f~ f", "git config -f .git/sequencer/opts options.strategy x/../evil", "cherry-pick",
		},
		"apply": {
			".", "git rebase --apply main f",
			`echo " '--build-fake-ancestor=ran'" > .git/rebase-apply/apply-opt`, "rebase",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, disarm := range []bool{false, true} {
				workspace := stopped(t, c.dir, c.start)
				top := workspace + "/" + c.dir
				notes := rulesFor(workspace).GitNotes()
				testenv.Shell(t, top, c.plant)
				if disarm {
					install(t, rulesFor(workspace).JudgeGitSince(notes))
				}
				err := goOn(top, c.command)
				if exists(top+"/ran") == disarm || (disarm && err != nil) {
					t.Errorf("disarmed: %v, ran: %v, %v", disarm, exists(top+"/ran"), err)
				}
			}
		})
	}
}

func TestTheUsersOwnStepsStay(t *testing.T) {
	top := stopped(t, ".", "git rebase -x 'echo >> own' main f")
	notes := rulesFor(top).GitNotes()
	testenv.Shell(t, top, "printf 'exec ./evil\nexec echo >> own\n' >> .git/rebase-merge/git-rebase-todo")
	install(t, rulesFor(top).JudgeGitSince(notes))
	err := goOn(top, "rebase")
	if own, _ := os.ReadFile(top + "/own"); len(own) != 2 || exists(top+"/ran") || err != nil {
		t.Errorf("the user's step ran %d times, the other: %v, %v", len(own), exists(top+"/ran"), err)
	}
}

func TestOrdinaryOptionsAreNotDisarmed(t *testing.T) {
	for _, start := range []string{
		"git rebase -s ort -X patience -X find-renames=40 --signoff main f", "git rebase -r main f",
		"git rebase --apply -C1 --whitespace=fix main f", "git cherry-pick -x -s -X patience --allow-empty f~ f",
	} {
		top := stopped(t, ".", start)
		r := rulesFor(top)
		if len(sequencerFiles(r.gitDirs())) == 0 {
			t.Errorf("%s did not stop", start)
		}
		for _, file := range r.JudgeGitSince(nil) {
			t.Errorf("%s: %s: %q", start, file.Path, file.Left)
		}
	}
}

// checkTodo reads the result as git does: it skips blanks, and then looks for a command's name.
func checkTodo(t interface{ Fatalf(string, ...any) }, text string) {
	for line := range strings.Lines(string(filterTodo([]byte(text), func(string) bool { return false }))) {
		if step := strings.TrimLeft(line, " \t\r"); strings.HasPrefix(step, "x") || strings.HasPrefix(step, "exec") {
			t.Fatalf("%q kept %q", text, line)
		}
	}
}

func TestNoExecLineSurvives(t *testing.T) {
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{"\n", "\r", " ", "\t", "x", "exec", "e", "pick", "#", "\x00"}))
	testenv.Check(t, func(t *rapid.T) { checkTodo(t, strings.Join(pieces.Draw(t, "pieces"), "")) })
}

func FuzzTodo(f *testing.F) {
	f.Add("pick 1 a\n x b\n")
	f.Fuzz(func(t *testing.T, text string) { checkTodo(t, text) })
}
