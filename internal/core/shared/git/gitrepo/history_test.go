package gitrepo

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// newRepo runs `git init` with options, and then a script.
func newRepo(t *testing.T, options, script string) (repo *Repo, dir string) {
	t.Helper()
	testenv.Need(t, "git")
	dir = t.TempDir()
	usage := testenv.Shell(t, dir, "git init -h 2>&1 || true")
	if strings.Contains(options, "reftable") && !strings.Contains(usage, "ref-format") {
		testenv.Lacks(t, "this test needs git 2.45 or later")
	}
	testenv.Shell(t, dir, "git init -q -b main "+options+"\n"+script)
	repo = Open(dir + "/.git")
	t.Cleanup(repo.Close)
	return repo, dir
}

func revParse(t *testing.T, dir, name string) string {
	t.Helper()
	return FromHex(strings.TrimSpace(testenv.Shell(t, dir, "git rev-parse "+name)))
}

// storeObject stores any bytes as an object, and returns its ID.
func storeObject(t *testing.T, dir, kind, data string) string {
	t.Helper()
	if err := os.WriteFile(dir+"/object", []byte(data), 0o644); err != nil {
		t.Fatal(err)
	}
	return FromHex(strings.TrimSpace(testenv.Shell(t, dir, "git hash-object -w --literally object -t "+kind)))
}

func TestHistoryAgreesWithGit(t *testing.T) {
	const merged = history + `git merge -q --no-ff -m merge $(git commit-tree -p topic/1 -m side topic/1^{tree})
		git tag -am one v1; git -c advice.nestedTag=false tag -am two v2 v1
		git tag -am tree folder HEAD^{tree}; git tag -am blob file HEAD:link
	`
	for name, setup := range map[string][2]string{
		"loose":          {"", ""},
		"packed":         {"", "git gc -q --aggressive"},
		"deltas by name": {"", "git -c repack.useDeltaBaseOffset=false repack -qadf"},
		"large offsets":  {"", "git gc -q; cd .git/objects/pack; rm *.idx; git index-pack --index-version=2,99 *.pack"},
		"SHA-256":        {"--object-format=sha256", "git gc -q"},
	} {
		t.Run(name, func(t *testing.T) {
			repo, dir := newRepo(t, setup[0], merged+setup[1])
			for line := range strings.Lines(testenv.Shell(t, dir, "git log --format='%H %T %ct %P'")) {
				fields := strings.Fields(line)
				commit, _ := repo.Commit(FromHex(fields[0]))
				want := fmt.Sprint(fields[1], " ", fields[2], " ", fields[3:])
				if got := fmt.Sprintf("%x %d %x", commit.Tree, commit.Time, commit.Parents); got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
			for _, name := range []string{"HEAD:", "topic/2:a/b", "topic/9:a/b"} {
				id := revParse(t, dir, name)
				tree, _ := repo.Tree(id)
				got := ""
				for _, name := range slices.Sorted(maps.Keys(tree)) {
					entry, _ := repo.Lookup(id, name)
					got += fmt.Sprintf("%06o %x %s\n", entry.Mode, tree[name].ID, name)
				}
				want := testenv.Shell(t, dir, "git ls-tree --format='%(objectmode) %(objectname) %(path)' "+name)
				if got != want {
					t.Errorf("got\n%swant\n%s", got, want)
				}
			}
			head := revParse(t, dir, "HEAD")
			for tag, want := range map[string]string{"HEAD": head, "v1": head, "v2": head, "folder": "", "file": ""} {
				if got := repo.Peel(revParse(t, dir, tag)); got != want {
					t.Errorf("%s leads to %x, want %x", tag, got, want)
				}
			}
		})
	}
}

func TestOddObjects(t *testing.T) {
	repo, dir := newRepo(t, "", "")
	id, hexID := strings.Repeat("\x11", 20), strings.Repeat("1", 40)
	if got := repo.Peel(storeObject(t, dir, "tag", "object "+hexID+"\ntype blob\ntag a\n\n")); got != id {
		t.Errorf("a tag of a missing object leads to %x", got)
	}
	if entry, ok := repo.Lookup(FromHex("4b825dc642cb6eb9a060e54bf8d69288fbee4904"), "a"); !ok || entry.Mode != 0 {
		t.Errorf("the empty tree gives %v, %v", entry, ok)
	}
	for data, want := range map[string]uint32{
		"100664 a\x00" + id:                           ModeFile,
		"100700 a\x00" + id:                           ModeProgram,
		"040755 a\x00" + id:                           ModeTree,
		"7 a\x00" + id:                                ModeModule,
		"100644 b\x00" + id + "120777 a\x00" + id:     ModeLink,
		"100644 a\x00" + id + "40000 a\x00" + id:      0,
		"100644 a\x00" + id + "100644 b/c\x00" + id:   0,
		"100644 a\x00" + id + "100644 \x00" + id:      0,
		"100644 a\x00" + id + "100644 b\x00" + id[1:]: 0,
		"+100644 a\x00" + id:                          0,
	} {
		stored := storeObject(t, dir, "tree", data)
		tree, isRead := repo.Tree(stored)
		entry, isFound := repo.Lookup(stored, "a")
		if isRead != (want != 0) || isFound != isRead || entry.Mode != want || tree["a"] != entry {
			t.Errorf("%q gives %v, %v and %v, %v", data, tree, isRead, entry, isFound)
		}
	}
	tree, parent := "tree "+hexID+"\n", "parent "+hexID+"\n"
	const people = "author a <a> 1 +0000\ncommitter c <c> > 22 +0000\n"
	for data, want := range map[string]string{
		tree + parent + parent + people + "\n": "2 22 true",
		tree + people + parent + "\n":          "0 22 true",
		tree + "other\n" + parent + people:     "0 0 true",
		tree + "parent x" + hexID + people:     "0 0 false",
		parent + tree + people:                 "0 0 false",
	} {
		commit, ok := repo.Commit(storeObject(t, dir, "commit", data))
		if got := fmt.Sprint(len(commit.Parents), commit.Time, ok); got != want {
			t.Errorf("%q gives %s, want %s", data, got, want)
		}
	}
}

func TestPacksThatChangeBetweenReads(t *testing.T) {
	repo, dir := newRepo(t, "", history+"git gc -q")
	isRead := func(name string) bool {
		_, ok := repo.Commit(revParse(t, dir, name))
		return ok
	}
	if !isRead("HEAD") {
		t.Fatal("the first pack is not read")
	}
	testenv.Shell(t, dir, "git commit -q --allow-empty -m new; git gc -q")
	if !isRead("HEAD") {
		t.Error("a new pack is not noticed")
	}
	repo.Close()
	if !isRead("HEAD") {
		t.Error("nothing is read after Close")
	}
	for _, extension := range []string{"pack", "idx"} {
		id := revParse(t, dir, map[string]string{"pack": "topic/1", "idx": "topic/2"}[extension])
		file := "f=$(echo .git/objects/pack/*." + extension + "); "
		testenv.Shell(t, dir, file+"chmod +w $f; cp $f copy; : > $f")
		if _, ok := repo.Commit(id); ok {
			t.Errorf("a commit is read from an empty .%s", extension)
		}
		testenv.Shell(t, dir, file+"cat copy > $f")
		if _, ok := repo.Commit(id); !ok {
			t.Errorf("a mended .%s is not noticed", extension)
		}
	}
}

func TestUnclosedReposReleaseTheirPacks(t *testing.T) {
	_, dir := newRepo(t, "", "git commit -q --allow-empty -m one; git gc -q")
	head := revParse(t, dir, "HEAD")
	var repos []*Repo
	for range maxMapped/minMappingCost/2 + 10 {
		repos = append(repos, Open(dir+"/.git"))
		if !repos[len(repos)-1].IsStored(head) || mapped.Load() > maxMapped {
			t.Fatalf("repository %d lacks the commit, or too much is mapped", len(repos))
		}
	}
	for deadline := time.Now().Add(time.Minute); mapped.Load() > maxMapped/2; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the packs stay mapped")
		}
	}
}

func TestCacheIsBounded(t *testing.T) {
	var c cache[int, int]
	c.put(0, 7, 1<<10)
	for i := range 10_000 {
		c.put(i+1, i, 1<<10)
		if value, _ := c.get(0); value != 7 || len(c.young)+len(c.old) > 2*generationSize>>10 {
			t.Fatalf("after %d, the value in use is %d, and %d are kept", i, value, len(c.young)+len(c.old))
		}
	}
}

func TestTips(t *testing.T) {
	const script = `echo 0 > f; git add f; git commit -qm one; git tag -am note v1; git update-ref refs/notes/x HEAD
		git pack-refs --all; git symbolic-ref refs/remotes/o/HEAD refs/heads/main
		for i in 1 2; do echo $i > f; git stash -q; done; git update-ref refs/stash@11 HEAD
		git worktree add -q --detach linked; git worktree add -q -b topic other
		git -C linked commit -q --allow-empty -m two; git -C linked update-ref refs/bisect/bad HEAD
		git update-ref refs/worktree/own HEAD; git checkout -q --detach`
	for _, options := range []string{"", "--object-format=sha256", "--ref-format=reftable"} {
		t.Run(options, func(t *testing.T) {
			repo, dir := newRepo(t, options, script)
			want := testenv.Shell(t, dir, `for name in HEAD refs/heads/main refs/heads/topic refs/notes/x \
				refs/stash@11 refs/tags/v1 refs/worktree/own worktrees/linked/HEAD worktrees/linked/refs/bisect/bad
				do echo $name $(git rev-parse $name); done; git stash list --format='refs/stash@%H %H' | tac`)
			// The files that RefFiles names must be enough to give the same tips.
			files := map[string]string{}
			for _, file := range RefFiles(repo.Dir()) {
				data, err := os.ReadFile(file)
				if err != nil {
					t.Fatal(err)
				}
				rel, _ := filepath.Rel(repo.Dir(), file)
				files[rel] = string(data)
			}
			for _, commonDir := range []string{repo.Dir(), testenv.Tree(t, files)} {
				got := ""
				for _, tip := range Tips(commonDir) {
					got += tip.Name + " " + tip.Target() + "\n"
				}
				if got != want {
					t.Errorf("got\n%swant\n%s", got, want)
				}
			}
		})
	}
}

func TestTipsHaveRefsThatGitReadsLeniently(t *testing.T) {
	repo, dir := newRepo(t, "", `git commit -q --allow-empty -m one; id=$(git rev-parse HEAD)
		echo "$id and more" > .git/refs/heads/trailing; git rev-parse -q --verify trailing`)
	want := Ref{"refs/heads/trailing", fmt.Sprintf("%x", revParse(t, dir, "HEAD"))}
	if tips := Tips(repo.Dir()); !slices.Contains(tips, want) {
		t.Errorf("got %v", tips)
	}
}

func checkLookUp(t interface{ Fatalf(string, ...any) }, data []byte, idSize int) {
	for name, want := range parseTree(data, idSize) {
		if got, ok := lookUp(data, idSize, name); !ok || got != want || strings.Contains(name, "/") {
			t.Fatalf("%q is %v, and is looked up as %v", name, want, got)
		}
	}
}

func TestLookUpAgreesWithTree(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		tree := rapid.StringMatching(`((100644|40000|17|8) [ab/]{0,2}\x00[a \x00]{2,3}){0,4}`).Draw(t, "tree")
		checkLookUp(t, []byte(tree), 2)
	})
}

func FuzzObjects(f *testing.F) {
	f.Add([]byte("100644 a\x00id40000 b\x00id"))
	f.Add([]byte("tree 1111\nparent 2222\nauthor a\ncommitter <c> 1 +0000\n\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkLookUp(t, data, 2)
		commit, ok := parseCommit(data, 2)
		if ok && len(commit.Tree+strings.Join(commit.Parents, "")) != 2+2*len(commit.Parents) {
			t.Errorf("got %v", commit)
		}
	})
}

// BenchmarkWalk reads the newest 50,000 commits and their top trees, from the git directory in CORDON_BENCH_REPO.
func BenchmarkWalk(b *testing.B) {
	dir := os.Getenv("CORDON_BENCH_REPO")
	if dir == "" {
		b.Skip("set CORDON_BENCH_REPO to a git directory")
	}
	for b.Loop() {
		repo := Open(dir)
		head, _ := repo.Commit(FromHex(OpenRefs(dir).HeadCommit()))
		queue, seen := []Commit{head}, map[string]bool{}
		count := 0
		for ; len(queue) > 0 && count < 50_000; count++ {
			commit := queue[len(queue)-1]
			queue = queue[:len(queue)-1]
			if _, ok := repo.Lookup(commit.Tree, ".envrc"); !ok {
				b.Fatalf("cannot read the tree of %v", commit)
			}
			for _, id := range commit.Parents {
				if !seen[id] {
					seen[id] = true
					parent, _ := repo.Commit(id)
					at := sort.Search(len(queue), func(i int) bool { return queue[i].Time > parent.Time })
					queue = slices.Insert(queue, at, parent)
				}
			}
		}
		repo.Close()
		b.ReportMetric(float64(count), "commits")
	}
}
