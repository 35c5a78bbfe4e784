package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/test/testenv"
)

var histories = flag.Int("histories", 0, "how many random histories TestGitAgreesWithPlainGit tries")

// The same random steps are taken in two copies of a repository: with plain git, and with git in a sandbox. Branches
// named host* are the user's. Those named far* arrive by a fetch in the sandbox, so their protected files are held.
func TestGitAgreesWithPlainGit(t *testing.T) {
	testenv.Need(t, "git")
	t.Parallel()
	count := 2
	if testenv.WantsSlow() {
		count = 24
	}
	for seed := range max(count, *histories) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newTwins(t, uint64(seed))
			for range 14 {
				w.step()
			}
			w.commitOnTheHost()
		})
	}
}

var (
	ordinaryFiles  = []string{"a.txt", "src/b.txt"}
	protectedFiles = []string{".envrc", ".husky/pre-commit", ".claude/settings.json", "app/.vscode/tasks.json"}
)

// harmlessFile only ever holds a tab size.
const harmlessFile = ".vscode/settings.json"

type twins struct {
	project
	random *rand.Rand
	plain  string
	// known has each version of a protected file that the user has had, as its path and content.
	known map[string]bool
	log   []string
	edits int
}

func pick[T any](w *twins, from ...T) T { return from[w.random.IntN(len(from))] }

func newTwins(t *testing.T, seed uint64) *twins {
	w := &twins{project: newProject(t), random: rand.New(rand.NewPCG(seed, 19)), known: map[string]bool{}}
	w.plain = w.root + "/plain"
	script := "git init -q -b host0; git config user.name A; git config user.email a@example.test\n" +
		"git config maintenance.auto false; git config gc.auto 0; git config advice.detachedHead false\n" +
		"seq 20 > a.txt; git add -A; git commit -qm first\n"
	tips := []string{"host0"}
	for _, branch := range []string{"host0", "host1", "host2", "far0", "far1"} {
		script += fmt.Sprintf("git checkout -qB %s %s\n", branch, pick(w, tips...))
		for range 3 {
			for range 1 + w.random.IntN(3) {
				script += w.edit(pick(w, slices.Concat(ordinaryFiles, protectedFiles, []string{harmlessFile})...))
			}
			script += "git add -A; git commit -q --allow-empty -m " + branch + "\n"
		}
		tips = append(tips, branch, branch+"~1")
	}
	script += "git bundle create -q .git/far.bundle far0 far1; git checkout -q host0; git branch -qD far0 far1\n" +
		"git reflog expire --expire=now --all; git gc -q --prune=now; cp -a . ../plain\n" +
		"git -C ../plain update-index -q --refresh\n"
	w.onHost(w.dir, script)
	for commit := range strings.FieldsSeq(w.onHost(w.dir, "git rev-list --all")) {
		for _, name := range protectedFiles {
			w.known[name+"="+w.onHost(w.dir, "git show "+commit+":"+name+" 2>/dev/null || true")] = true
		}
	}
	w.compare("git fetch -q .git/far.bundle 'refs/heads/*:refs/heads/*'")
	return w
}

// edit returns a script that deletes a file, or changes one of its lines. The lines are far enough apart to merge.
func (w *twins) edit(name string) string {
	w.edits++
	if name == harmlessFile {
		return fmt.Sprintf("mkdir -p .vscode; echo '{\"editor.tabSize\": %d}' > %s\n", w.edits, name)
	}
	if w.random.IntN(6) == 0 {
		return "rm -f " + name + "\n"
	}
	const format = "mkdir -p $(dirname %[1]s); [ -e %[1]s ] || seq 20 > %[1]s; sed -i '%ds/.*/edit %d/' %[1]s\n"
	script := fmt.Sprintf(format, name, 1+6*w.random.IntN(4), w.edits)
	if strings.HasPrefix(name, ".husky") {
		script += "chmod +x " + name + "\n"
	}
	return script
}

// sameTime makes equal steps give equal commits.
const sameTime = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true\n"

func (w *twins) try(dir string, command ...string) (output string, succeeded bool) {
	cmd := w.command(command[0], command[1:]...)
	cmd.Dir = dir
	text, err := cmd.CombinedOutput()
	return string(text), err == nil
}

func (w *twins) onHost(dir, script string) string {
	w.Helper()
	output, succeeded := w.try(dir, "sh", "-ec", sameTime+script)
	if !succeeded {
		w.fail("on the host, %s\nfailed: %s", script, output)
	}
	return output
}

func (w *twins) fail(format string, args ...any) {
	w.Helper()
	w.Fatalf("%s\n\n%s", strings.Join(w.log, "\n"), fmt.Sprintf(format, args...))
}

func (w *twins) step() {
	commit := pick(w, "host0", "host1", "host2", "far0", "far1") + pick(w, "", "", "~1", "~2")
	orAbort := func(verb, args string) string {
		return fmt.Sprintf("git %[1]s %s || { git %[1]s --abort; false; }", verb, args)
	}
	switch w.random.IntN(14) {
	case 0, 1, 2:
		w.compare("git checkout -q --detach " + commit)
	case 3:
		w.compare(orAbort("merge", "-q "+commit))
	case 4:
		w.compare("git pull -q --no-rebase .git/far.bundle " + pick(w, "far0", "far1") +
			" || { git merge --abort; false; }")
	case 5:
		w.compare(orAbort("rebase", "-q "+commit))
	case 6:
		w.compare(orAbort("cherry-pick", commit))
	case 7:
		w.compare("git reset -q --hard " + commit)
	case 8:
		w.compare("git bisect start " + commit + " $(git rev-list --max-parents=0 HEAD) " +
			"|| { git bisect reset; exit 1; }\n" +
			"git bisect " + pick(w, "good", "bad") + " || true; git checkout -q --detach; git bisect reset HEAD")
	case 9:
		w.stashTheUsersEdit()
	case 10:
		w.edits++
		w.compare(fmt.Sprintf("echo %d > work.txt; git add -A; git commit -qam inside", w.edits))
	case 11:
		w.commitOnTheHost()
	case 12:
		for _, dir := range []string{w.dir, w.plain} {
			w.onHost(dir, "mkdir -p .idea out; echo x > .idea/workspace.xml; echo x > out/file")
		}
		w.compare("git clean -qfdx")
	default:
		w.cloneStaysWhole(pick(w, "host1", "far0", "far1"))
	}
}

// stashTheUsersEdit stashes an edit that the user made, and pops it in another run.
func (w *twins) stashTheUsersEdit() {
	name := pick(w, protectedFiles...)
	if !w.exists(name) || w.store().Get(w.dir+"/"+name) != nil {
		return
	}
	w.edits++
	script := fmt.Sprintf("echo mine %d >> %s", w.edits, name)
	w.log = append(w.log, "host: "+script)
	w.onHost(w.dir, script)
	w.onHost(w.plain, script)
	w.known[name+"="+w.read("ws/"+name)] = true
	if w.compare("git stash -q") {
		w.compare("git stash pop -q")
	}
	if !w.known[name+"="+w.read("ws/"+name)] || !strings.Contains(w.read("ws/"+name), "mine") {
		w.fail("the user's edit to %s is not back", name)
	}
	w.commitOnTheHost()
}

// commitOnTheHost shows that the user's own `git commit -a` takes in just what it would without Cordon.
func (w *twins) commitOnTheHost() {
	w.edits++
	script := fmt.Sprintf("echo %d > mine.txt; git add mine.txt; git commit -q --no-verify -am host", w.edits)
	w.log = append(w.log, "host: "+script)
	w.onHost(w.dir, script)
	w.onHost(w.plain, script)
	w.checkAgreement()
}

func (w *twins) cloneStaysWhole(branch string) {
	script := "git clone -q -b " + branch + " . copy"
	w.log = append(w.log, script)
	output, succeeded := w.try(w.dir, "cordon", "run", "-c", script)
	if status := w.onHost(w.dir, "git -C copy status --porcelain"); !succeeded || status != "" {
		w.fail("the clone is not whole: %s\n%s", output, status)
	}
	if output, succeeded := w.try(w.dir, "cordon", "run", "-c", "rm -rf copy"); !succeeded || w.exists("copy") {
		w.fail("the clone cannot be deleted: %s", output)
	}
	w.checkAgreement()
}

// compare takes a step in both copies, and reports whether it succeeded. In the sandbox it may fail where plain git
// would not, but only while a write is held, and it must then have changed nothing.
func (w *twins) compare(script string) bool {
	before := w.describe(w.dir)
	wasHeld := len(w.store().Beneath("/")) > 0
	output, succeeded := w.try(w.dir, "cordon", "run", "--", "sh", "-ec", sameTime+script)
	w.log = append(w.log, fmt.Sprintf("%s\n  => %v %s", script, succeeded, output))
	if !succeeded && wasHeld && w.describe(w.dir) == before {
		return false
	}
	if plainOutput, plainSucceeded := w.try(w.plain, "sh", "-ec", sameTime+script); plainSucceeded != succeeded {
		w.fail("plain git gave %v: %s", plainSucceeded, plainOutput)
	}
	w.checkAgreement()
	return succeeded
}

func (w *twins) store() *held.Store {
	return held.Open(journal.RecordsDir(w.root+"/home/.local/state/cordon", w.dir))
}

func (w *twins) checkAgreement() {
	w.Helper()
	if got, want := w.describe(w.dir), w.describe(w.plain); got != want {
		w.fail("with Cordon:\n%s\nwith plain git:\n%s", got, want)
	}
	for _, name := range protectedFiles {
		if w.exists(name) && !w.known[name+"="+w.read("ws/"+name)] {
			w.fail("%s has content that the user never had:\n%s", name, w.read("ws/"+name))
		}
	}
}

// describe gives a copy's commit, index and status, and the files as they would be if all held writes were applied.
func (w *twins) describe(dir string) string {
	files := map[string]string{}
	w.check(filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git":
			return fs.SkipDir
		case !entry.IsDir():
			file, err := held.ReadPath(name)
			files[name[len(dir)+1:]] = file.Digest()[:16]
			return err
		}
		return nil
	}))
	const describe = "git rev-parse HEAD; git stash list; git ls-files -s; git status -s -uall"
	status := strings.Split(w.onHost(dir, describe), "\n")
	for _, name := range w.store().Beneath(dir) {
		rel := name[len(dir)+1:]
		if write := w.store().Get(name); write.Exists() {
			files[rel] = write.Digest()[:16]
		} else {
			delete(files, rel)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		status = append(status, name+" "+files[name])
	}
	return strings.Join(status, "\n")
}
