package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/test/testenv"
)

// standIn takes Cordon's place, so that a job can differ in just the way that a test wants.
const standIn = `#!/bin/sh
test "$1 $2" = "run --" || exit 99
shift 2
INSIDE=1 exec "$@"
`

// newHome makes a home with a repository in src/app, and returns its path.
func newHome(t *testing.T) string {
	testenv.Need(t, "git")
	home := testenv.Tree(t, map[string]string{
		"cordon": standIn, "src/app/a": "a\n", "src/app/dir/b": "b\n", "src/app/link": "->a",
		"src/app/.gitignore": "out*\n",
		".gitconfig":         "[maintenance]\nauto = false\n[user]\nname = t\nemail = t@example.test\n",
	})
	testenv.Shell(t, home+"/src/app", "git init -q; git add .; git commit -qm first")
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home+"/.config")
	t.Setenv("XDG_STATE_HOME", home+"/.local/state")
	return home
}

func compareText(t *testing.T, home, list string, flags ...string) (string, int) {
	t.Helper()
	if err := os.WriteFile(home+"/list.toml", []byte(list), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	args := append([]string{"-cordon", home + "/cordon"}, flags...)
	status := run(t.Context(), append(args, home+"/list.toml"), &out, &out)
	return out.String(), status
}

func compare(t *testing.T, home string, r repository, flags ...string) (string, int) {
	t.Helper()
	r.Path = "src/app"
	list, err := toml.Marshal(map[string][]repository{"repository": {r}})
	if err != nil {
		t.Fatal(err)
	}
	return compareText(t, home, string(list), flags...)
}

func wantAll(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is missing from:\n%s", part, output)
		}
	}
}

func inside(script string) string  { return `if [ "$INSIDE" ]; then ` + script + "; fi\n" }
func plainly(script string) string { return `if [ -z "$INSIDE" ]; then ` + script + "; fi\n" }

// count prints another number in each run.
const count = `echo >> ~/count; wc -l < ~/count`

func TestVerdicts(t *testing.T) {
	const (
		block  = `echo "cordon: blocked: write: x" >&2`
		advice = `echo "cordon: warning: check these changed files, as they run outside the sandbox: x" >&2`
		commit = "echo new > a; git commit -qam second; "
	)
	for _, c := range []struct {
		job   job
		want  verdict
		shows string
	}{
		{job{Name: "same path", Run: "pwd; pwd > out"}, same, ""},
		{job{Name: "same commit", Run: commit + "git tag -am v1 v1; git rev-parse HEAD v1"}, same, ""},
		{job{Name: "times", Run: `n=$(` + count + `); echo "0.${n}s, $n ms at 2020-01-02T10:11:1${n}Z"`}, same, ""},
		{job{Name: "needless block", Run: inside(block)}, same, "cordon: blocked"},
		{job{Name: "unfinished line", Run: "printf x >&2\n" + inside(block)}, same, "    cordon: blocked"},
		{job{Name: "declared noise", Run: "echo pid $(" + count + ")", Noise: []string{`pid \d+`}}, same, ""},
		{job{Name: "volatile", Run: count + " > out", Volatile: []string{"out"}}, same, ""},
		{job{Name: "unordered", Run: inside("echo b") + "echo a\n" + plainly("echo b"), Unordered: true}, same, ""},

		{job{Name: "status", Run: inside("exit 3")}, silent, "inside: exit status 3"},
		{job{Name: "stdout", Run: inside("echo 4 passed") + plainly("echo 5 passed")}, silent, "plain:  5 passed"},
		{job{Name: "stderr", Run: inside(`printf '\033[2J' >&2`)}, silent, `inside: \x1b[2J`},
		{job{Name: "not Cordon's", Run: inside("echo /bin/cordon: oh >&2")}, silent, "inside: /bin/cordon: oh"},
		{job{Name: "order", Run: inside("echo b") + "echo a\n" + plainly("echo b")}, silent, "another order"},
		{job{Name: "content", Run: "echo 1 > out\n" + inside("echo 2 > out")}, silent, "file out"},
		{job{Name: "same size and time", Run: inside("cp -p a ~/a; echo b > a; touch -r ~/a a")}, silent, "file a"},
		{job{Name: "missing file", Run: plainly("touch out")}, silent, "mode of out"},
		{job{Name: "extra folder", Run: inside("mkdir out")}, silent, "mode of out"},
		{job{Name: "mode", Run: "touch out\n" + inside("chmod 0 out")}, silent, "inside: ----------"},
		{job{Name: "link", Run: "ln -s a${INSIDE} out"}, silent, "inside: a1"},
		{job{Name: "ref", Run: inside("git tag v1")}, silent, "git refs"},
		{job{Name: "commit", Run: "git commit -q --allow-empty -m m$INSIDE"}, silent, "git refs"},
		{job{Name: "staged", Run: "echo new > a\n" + inside("git add a")}, silent, "git index"},
		{job{Name: "index bit", Run: inside("git update-index --skip-worktree a")}, silent, "inside: S 100755"},
		{job{Name: "untracked", Run: inside("touch new")}, silent, "inside: ? new"},
		{job{Name: "config", Run: plainly("git config a.b c")}, silent, "file .git/config"},
		{job{Name: "hook", Run: plainly("mkdir -p .git/hooks; touch .git/hooks/x")}, silent, ".git/hooks/x"},
		{job{Name: "lost object", Run: commit + inside("rm -rf .git/objects/??")}, silent, "git objects"},
		{job{Name: "volatile but absent", Run: plainly("touch out"), Volatile: []string{"out"}}, silent, "mode of out"},
		{job{Name: "beside noise", Run: count + "\n" + inside("touch out")}, silent, "mode of out"},
		{job{Name: "advice is no reason", Run: inside(advice + "; exit 1")}, silent, "exit status 1"},

		{job{Name: "explained", Run: inside(block + "; exit 1")}, explained, "cordon: blocked: write: x"},
		{job{Name: "noisy output", Run: count}, unstable, "again:  3"},
		{job{Name: "noisy file", Run: count + " > out"}, unstable, "file out"},
		{job{Name: "fails alike", Run: "echo oh; exit 1"}, failsPlainly, "    oh"},
		{job{Name: "setup fails", Setup: "exit 4", Run: "true"}, failsPlainly, "setup: exit status 4"},
	} {
		t.Run(c.job.Name, func(t *testing.T) {
			output, status := compare(t, newHome(t), repository{Jobs: []job{c.job}})
			wantAll(t, output, "s  "+c.want.String()+"\n", "   1 "+c.want.String()+"\n", c.shows)
			if (status == 0) != (c.want == same) {
				t.Errorf("exit status %d with:\n%s", status, output)
			}
		})
	}
}

func TestEachRunStartsAlike(t *testing.T) {
	const look = "find . -name .git -prune -o -type f -newer out-old -print | sort; " +
		"ls -ld dir out-locked | cut -c-10; " +
		"git diff-files; git status -s; git log --oneline; cat a out-old dir/b; readlink link"
	const wreck = "touch out-old; echo x > a; git commit -qam x; rm -r dir link; echo x > dir; mkdir -p link/deep; " +
		"chmod 0 link; chmod 700 out-locked"
	home := newHome(t)
	check := "(" + look + ") > ~/now; cmp ~/now ~/first; "
	output, status := compare(t, home, repository{
		Setup: "echo old > out-old; touch -t 200001010000 out-old; mkdir -m 500 out-locked; (" + look + ") > ~/first",
		Jobs:  []job{{Name: "one", Run: check + wreck}, {Name: "two", Run: check}},
	})
	if status != 0 {
		t.Error(output)
	}
	wantAll(t, output, "2 of 2 compared")
	if left, err := os.ReadDir(home + "/cordon-compare"); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestEachJobHasFreshState(t *testing.T) {
	home := newHome(t)
	testenv.Shell(t, home, "mkdir -p .local/state/cordon .local/state/tool")
	script := inside(`cd "$XDG_STATE_HOME"; test -d tool; mkdir cordon`)
	output, _ := compare(t, home, repository{Jobs: []job{{Name: "one", Run: script}, {Name: "two", Run: script}}})
	wantAll(t, output, "2 of 2 compared")
}

func TestTheOriginalNeverChanges(t *testing.T) {
	home := newHome(t)
	original := &workspace{path: home + "/src/app"}
	before, err := original.scan()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GIT_DIR", original.path+"/.git")
	output, _ := compare(t, home, repository{Jobs: []job{
		{Name: "push", Run: "git commit -q --allow-empty -m x; git push -q origin HEAD:other 2> /dev/null || true"},
		{Name: "wreck", Run: "chmod -R u+w .; find . -type f -exec sh -c 'echo x > $0' {} ';'"},
	}})
	wantAll(t, output, "2 of 2 compared")

	write := []job{{Name: "write", Run: "echo x > out"}}
	output, _ = compare(t, home, repository{Setup: "ln -s ~/src/app/new out", Jobs: write})
	wantAll(t, output, `the link "out" leads into`)
	output, _ = compare(t, home, repository{Jobs: write}, "-scratch", original.path+"/new/scratch")
	wantAll(t, output, "the scratch folder lies in")
	output, _ = compare(t, home, repository{Jobs: write}, "-scratch", filepath.Dir(original.path))
	wantAll(t, output, original.path+" exists")

	if after, err := original.scan(); err != nil || !reflect.DeepEqual(before, after) {
		t.Errorf("the original went from %v to %v, %v", before, after, err)
	}
}

func TestFlags(t *testing.T) {
	home := newHome(t)
	r := repository{Jobs: []job{{Name: "fine", Run: "true"}, {Name: "odd", Run: inside("exit 1")}}}
	output, _ := compare(t, home, r)
	wantAll(t, output, "1 of 2 compared jobs match: 50.0%")
	output, _ = compare(t, home, r, "-only", "app/fine")
	wantAll(t, output, "1 of 1 compared")
	output, _ = compare(t, home, r, "-control")
	wantAll(t, output, "2 of 2 compared")
	output, _ = compare(t, home, repository{Jobs: []job{{Name: "hangs", Run: "sleep 3600"}}}, "-timeout", "50ms")
	wantAll(t, output, "timed out", "no job could be compared")
}

func TestTarget(t *testing.T) {
	for counts, want := range map[tally]bool{
		{same: 19, explained: 1}:               true,
		{same: 18, explained: 1, unstable: 10}: false,
		{same: 99, silent: 1}:                  false,
		{failsPlainly: 1}:                      false,
	} {
		if counts.meetsTarget() != want {
			t.Errorf("%v: want %v", counts, want)
		}
	}
}

func TestBadLists(t *testing.T) {
	const app = "[[repository]]\npath = '~/src/app'\n"
	const job = "[[repository.job]]\nname = 'j'\nrun = 'true'\n"
	home := newHome(t)
	for list, want := range map[string]string{
		"[[repository":                         "is not valid",
		app + "colour = 1":                     "unknown key",
		"[[repository]]":                       "needs a path",
		"[[repository]]\npath = 'gone'":        "no such file",
		"[[repository]]\npath = 'src'\n" + job: "git clone",
		app + "name = '..'":                    "a folder's name",
		app + app:                              "two repositories are named app",
		app:                                    "no job to run",
		app + job + job:                        "two jobs are named j",
		app + "[[repository.job]]":             "needs a name",
		app + job + "noise = ['(']":            "noise: error parsing",
		app + job + "volatile = ['[']":         "not a valid glob",
	} {
		output, status := compareText(t, home, list)
		wantAll(t, output, want)
		if status != exitBroken {
			t.Errorf("%q: exit status %d", list, status)
		}
	}
}
