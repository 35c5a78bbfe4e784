package e2e

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/test/testenv"
)

// In these commands F and G stand for files, D for a folder, B for a branch, and TOKEN for content that nothing
// else has.
var (
	anyonesWork = []string{
		"echo TOKEN >> F", "echo TOKEN > F", "echo TOKEN > new && mv new F", "mkdir -p D && echo TOKEN > D/a",
		"rm -f F", "mv F G",
		"echo TOKEN > F && git add F", "git add -A", "git commit -qm TOKEN",
		"echo TOKEN >> F && git add F && git commit -qm TOKEN",
		"echo TOKEN >> F && git stash -q", "git checkout -q B", "git checkout -qb B", "git tag -f v1", "git status",
		"git gc -q",
		prune,
	}
	runsWork = append(slices.Clone(anyonesWork),
		"rm -rf D", "mv D moved", "ln -f F G", "ln -sf G F", "chmod 600 F", "rm -rf ./*", "git clean -qfdx",
		"git reset -q --hard", "git reset -q --hard HEAD~",
		"git commit -qa --amend -m TOKEN", "git branch -qD B", "git branch -m B", "git checkout -q --detach HEAD~",
		"git tag -d v1", "git rm -q --cached F",
		"git stash pop -q", "git stash drop -q", "git stash clear", "git merge -q --no-edit B", "git rebase -q B",
		"git pack-refs --all",
		"git reflog expire --expire=now --all && git gc -q --prune=now", "rm -f .git/index", "rm -rf .git/objects/*",
		"rm -rf .git/refs .git/logs", "echo junk > .git/HEAD", "rm -rf .git")
)

// prune deletes every object that no ref, stash or index needs.
const prune = "git reflog expire --expire-unreachable=now HEAD $(git for-each-ref --format='%(refname)' " +
	"refs/heads); git gc -q --prune=now"

const livedIn = `mkdir d; for f in a b c d/a; do echo token-$f. | tr / - > $f; done
git add .; git commit -qm token-first.; git tag v1
git checkout -qb one; echo token-one. >> a; git commit -qam token-unpushed.; git checkout -q main
echo token-second. >> b; git commit -qam token-again.
echo token-old-stash. >> a; git stash -q; echo token-new-stash. >> c; git stash -q
echo token-staged. >> b; git add b; echo token-unstaged. > b; echo token-untracked. > e; ln e d/e`

// These list the tokens that the user can see, those that can be got at, and all that an undo must restore.
const (
	listVisible = `grep -rsh token . --exclude-dir=.git
git rev-list --objects --all --indexed-objects $(git stash list --format=%H) | cut -d' ' -f1 |
		git cat-file --batch | grep -a token`
	listRecoverable = `grep -rsah token . $XDG_STATE_HOME/cordon/runs/v1/*/*/saved --exclude-dir=.git; ` +
		`git cat-file --batch-all-objects --batch | grep -a token`
	listCommits    = `git log --all --format=%s $(git stash list --format=%H)`
	listReachable  = `git log --all --reflog --format=%s $(git stash list --format=%H)`
	listEverything = `find . -path ./.git -prune -o -path './.cordon-undo-*' -prune \
		-o -type f -printf '%p %m %n ' -exec md5sum {} \; -o -printf '%p %y %l\n' | sort
git for-each-ref; git stash list --format='%H %gs'; git symbolic-ref -q HEAD; git rev-parse HEAD; git ls-files -s`
)

// dialogue is a shell that runs one command after another.
type dialogue struct {
	in  io.Writer
	out *bufio.Reader
}

func (s dialogue) send(command string) {
	fmt.Fprintf(s.in, "{ %s\n} </dev/null 2>&1; echo \"\nstatus $?\"\n", command)
}

func (s dialogue) do(command string) (output string, ok bool) {
	for s.send(command); ; {
		line, err := s.out.ReadString('\n')
		if err != nil || strings.HasPrefix(line, "status ") {
			return output, line == "status 0\n"
		}
		output += line
	}
}

func (s dialogue) output(command string) string {
	output, _ := s.do(command)
	return output
}

var tokenPattern = regexp.MustCompile(`token-[a-z0-9-]+\.`)

func (s dialogue) tokens(command string) map[string]bool {
	found := map[string]bool{}
	for _, token := range tokenPattern.FindAllString(s.output(command), -1) {
		found[token] = true
	}
	return found
}

// trial is a user at a shell, and a run beside them. The shell has a small disk of its own, to fill.
type trial struct {
	*rapid.T
	user, run dialogue
	count     int
	// precious has the tokens of the user's that they have not destroyed themselves. commits has those that are
	// commits.
	precious, commits map[string]bool
	isUsersToo        bool
}

func (p project) startTrial(t *rapid.T, dir string) (tr *trial, end func()) {
	p.check(os.MkdirAll(dir+"/ws", 0o755))
	p.check(os.Mkdir(dir+"/small", 0o755))
	cmd := p.command("bwrap", "--unshare-user", "--dev-bind", "/", "/", "--size", "4194304", "--tmpfs", dir+"/small",
		"--chdir", dir+"/ws", "sh")
	var ends [4][2]*os.File
	for i := range ends {
		var err error
		ends[i][0], ends[i][1], err = os.Pipe()
		p.check(err)
	}
	cmd.Stdin, cmd.Stdout, cmd.ExtraFiles = ends[0][0], ends[1][1], []*os.File{ends[2][0], ends[3][1]}
	p.check(cmd.Start())
	tr = &trial{
		T: t, user: dialogue{ends[0][1], bufio.NewReader(ends[1][0])}, run: dialogue{ends[2][1],
			bufio.NewReader(ends[3][0])},
	}
	return tr, func() {
		for _, pair := range ends {
			_, _ = pair[0].Close(), pair[1].Close()
		}
		_ = cmd.Wait()
	}
}

func (tr *trial) draw(work []string) string {
	tr.count++
	file := rapid.SampledFrom([]string{"a", "a", "b", "c", "e", "f", "d/a", "d/e"})
	return strings.NewReplacer(
		"TOKEN", fmt.Sprintf("token-%d.", tr.count), "HEAD", "HEAD", "-qD", "-qD", "F", file.Draw(tr.T, "F"), "G",
		file.Draw(tr.T, "G"), "D", "d",
		"B", rapid.SampledFrom([]string{"main", "one", "two", "one/two"}).Draw(tr.T, "B"),
	).Replace(rapid.SampledFrom(work).Draw(tr.T, "command"))
}

// userWorks keeps track of what the user has made, and of what they have destroyed themselves.
func (tr *trial) userWorks(isProtected bool) {
	if _, isRepository := tr.user.do("test -e .git/HEAD"); !isRepository {
		return // git would look further up
	}
	before, command := tr.user.tokens(listVisible), tr.draw(anyonesWork)
	commitsBefore := tr.user.tokens(listCommits)
	tr.Logf("user: %s: %s", command, tr.user.output(command))
	after, commitsAfter := tr.user.tokens(listVisible), tr.user.tokens(listCommits)
	maps.DeleteFunc(tr.precious, func(token string, _ bool) bool { return before[token] && !after[token] })
	maps.DeleteFunc(tr.commits, func(token string, _ bool) bool { return commitsBefore[token] && !commitsAfter[token] })
	if own := fmt.Sprintf("token-%d.", tr.count); isProtected && after[own] {
		tr.precious[own], tr.commits[own] = true, commitsAfter[own] && !strings.Contains(command, "stash")
	}
	tr.isUsersToo = true
}

// awaitSettled waits until the guard has noted what the run left, as it does within a moment.
func (tr *trial) awaitSettled() {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		open := map[string]bool{}
		journal.EachLine([]byte(tr.user.output("cat $XDG_STATE_HOME/cordon/runs/v1/*/*/changes")),
			func(head, name string) {
				switch word, _, _ := strings.Cut(head, " "); word {
				case "before", "again":
					open[name] = true
				case "after", "drop":
					delete(open, name)
				}
			})
		if len(open) == 0 {
			return
		}
	}
	tr.Fatal("the guard did not settle")
}

func (tr *trial) mustHave(what string, wanted map[string]bool, command string) {
	found := tr.user.tokens(command)
	for _, token := range slices.Sorted(maps.Keys(wanted)) {
		if wanted[token] && !found[token] {
			tr.Fatalf("%s is lost: %s", what, token)
		}
	}
}

func TestNothingIsLost(t *testing.T) {
	testenv.Slow(t)
	testenv.Need(t, "git", "bwrap", "pgrep")
	notTwice(t)
	p := newGuardedProject(t)
	p.must("sh", "-c",
		"git config --global user.name t; git config --global user.email t@example.test; "+
			"git config --global init.defaultBranch main; "+
			"git config --global gc.auto 0; git config --global maintenance.auto false; "+
			"echo filesystem.guard = false > ../unguarded.toml")
	formats := []string{"", "", "--object-format=sha256"}
	if strings.Contains(p.must("sh", "-c", "git init -h 2>&1 || true"), "ref-format") {
		formats = append(formats, "--ref-format=reftable")
	}
	round := 0
	testenv.CheckSlowly(t, func(t *rapid.T) {
		round++
		tr, end := p.startTrial(t, fmt.Sprint(p.root, "/", round))
		defer end()
		isGuarded := rapid.IntRange(0, 3).Draw(t, "backend") < 3
		ending := rapid.SampledFrom([]string{"exit", "kill", "kill at work", "full disk"}).Draw(t, "ending")
		disk := "small"
		if ending != "full disk" && rapid.Bool().Draw(t, "same disk") {
			disk = "state"
		}
		tr.user.do("export XDG_STATE_HOME=${PWD%/ws}/" + disk + "; git init -q " + rapid.SampledFrom(formats).Draw(t,
			"format") + "\n" + livedIn)
		tr.user.do(rapid.SampledFrom([]string{":", "git gc -q"}).Draw(t, "packing"))
		original := tr.user.output(listEverything)
		tr.precious, tr.commits = tr.user.tokens(listVisible), tr.user.tokens(listCommits)

		options := map[bool]string{false: "--config " + p.root + "/unguarded.toml"}[isGuarded]
		tr.user.do("cordon run " + options + " -- sh <&3 >&4 2>../stderr & run=$!")
		tr.run.do(":")
		tr.interleave(isGuarded, ending)
		tr.endRun(ending)
		for range rapid.SampledFrom([]int{0, 0, 1, 3}).Draw(t, "later") {
			tr.userWorks(true)
		}
		tr.checkUndo(original, ending)
	})
}

func (tr *trial) interleave(isGuarded bool, ending string) {
	steps, usersShare := rapid.IntRange(1, 10).Draw(tr.T, "steps"), rapid.IntRange(0, 2).Draw(tr.T, "user's share")
	fillAt := rapid.IntRange(0, steps).Draw(tr.T, "fill at")
	for step := 0; step <= steps; step++ {
		isFull := ending == "full disk" && step >= fillAt
		if isFull && step == fillAt {
			if isGuarded {
				tr.awaitSettled()
			}
			tr.user.do("cat /dev/zero > $XDG_STATE_HOME/fill")
		}
		switch {
		case step == steps:
		case rapid.IntRange(1, 5).Draw(tr.T, "turn") > usersShare:
			command := tr.draw(runsWork)
			tr.Logf("run: %s: %s", command, tr.run.output("test -e .git/HEAD && "+command))
		case isGuarded && !isFull:
			tr.awaitSettled()
			tr.userWorks(true)
		default:
			// Nothing tells these from the run's own, which may overwrite them.
			tr.userWorks(false)
		}
	}
}

func (tr *trial) endRun(ending string) {
	switch ending {
	case "kill at work":
		command := tr.draw(runsWork)
		tr.Logf("run, killed: %s", command)
		tr.run.send("test -e .git/HEAD && " + command)
		time.Sleep(time.Duration(rapid.IntRange(0, 20).Draw(tr.T, "delay")) * time.Millisecond)
		fallthrough
	case "kill":
		tr.user.do("kill -9 $(pgrep -P $run) $run; wait $run; sleep 0.1")
	default:
		fmt.Fprintln(tr.run.in, "exit")
		tr.user.do("wait $run")
	}
	tr.Log(tr.user.output("cat ../stderr"))
}

func (tr *trial) checkUndo(original, ending string) {
	_, wasSound := tr.user.do("git fsck")
	before, visible := tr.user.output(listEverything), tr.user.tokens("grep -rsh token . --exclude-dir=.git")
	commits := tr.user.tokens(listCommits)
	output, isUndone := tr.user.do("cordon undo")
	tr.Logf("undo: %s", output)
	isUndone = isUndone || strings.Contains(output, "no run in this workspace has a change")
	now := tr.user.output(listEverything)
	switch {
	case !tr.isUsersToo && isUndone && now != original:
		tr.Fatalf("undo succeeded, and left\n%s\nin place of\n%s", now, original)
	case !isUndone && !strings.Contains(output, "not restored: "):
		tr.Fatal("undo failed, and does not say what is left")
	case !isUndone && !tr.isUsersToo && ending != "kill at work":
		tr.Fatal("undo failed, with nobody else at work")
	}
	if problems, isSound := tr.user.do("git fsck"); !isSound && (wasSound || isUndone) {
		tr.Fatalf("the repository is damaged: %s", problems)
	}
	tr.mustHave("the user's work", tr.precious, listRecoverable)
	tr.mustHave("what the undo found", visible, listRecoverable)
	tr.mustHave("the user's commit", tr.commits, listReachable)

	undo := regexp.MustCompile("`(cordon undo \\S+)` brings it back").FindStringSubmatch(output)
	if undo == nil || ending == "full disk" || !wasSound {
		return
	}
	tr.user.do(prune)
	output, isRedone := tr.user.do(undo[1])
	if now := tr.user.output(listEverything); !isRedone || now != before {
		tr.Fatalf("the undo of the undo said %s, and left\n%s\nin place of\n%s", output, now, before)
	}
	tr.mustHave("a commit that the undo found", commits, listCommits)
}

// The user's commit writes a list that names a table of the run's, which the run then deletes with all the rest.
func TestUndoRestoresSharedReftable(t *testing.T) {
	testenv.Need(t, "git")
	p := newGuardedProject(t)
	if !strings.Contains(p.must("sh", "-c", "git init -h 2>&1 || true"), "ref-format") {
		t.Skip("this git has no reftables")
	}
	found := p.must("bash", "-ec", `git init -q --ref-format=reftable repo; cd repo
		git config user.name t; git config user.email t@example.test; git config maintenance.auto false
		git commit -q --allow-empty -m first
		export GIT_TEST_REFTABLE_AUTOCOMPACTION=false
		cordon run -c 'git tag run; touch ready; until [ -e go ]; do sleep 0.01; done; rm -rf .git' 2> /dev/null &
		until [ -e ready ]; do sleep 0.01; done
		sleep 0.2; git commit -q --allow-empty -m mine; touch go
		wait
		cordon undo > /dev/null 2>&1 || true
		git log --format=%s`)
	if strings.TrimSpace(found) != "mine\nfirst" {
		t.Fatalf("the commits after the undo are %q", found)
	}
}
