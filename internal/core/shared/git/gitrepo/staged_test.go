package gitrepo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// eachIndexFormat runs a test in a repository with one commit, for each way that git can write an index.
func eachIndexFormat(t *testing.T, test func(t *testing.T, repo *Repo, dir string)) {
	const (
		version4 = "git config index.version 4\n"
		split    = "git config core.splitIndex true; git config splitIndex.maxPercentChange 100\n"
		offsets  = "git config index.threads 3\n"
		files    = `mkdir -p a/b c many; for f in top a/one a/b/two c/three $(seq -f many/%g 200); do echo $f > $f; done
			git add .; git commit -qm one`
	)
	for name, setup := range map[string][2]string{
		"version 2":                {"", ""},
		"version 4":                {"", version4},
		"split":                    {"", split},
		"split version 4, SHA-256": {"--object-format=sha256", split + version4},
		"offsets":                  {"", offsets},
		"offsets in version 4":     {"", offsets + version4},
		"offsets, split, SHA-256":  {"--object-format=sha256", offsets + split},
		"no checksum":              {"", "git config index.skipHash true\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo, dir := newRepo(t, setup[0], setup[1]+files)
			test(t, repo, dir)
		})
	}
}

func readIndex(dir string) []byte {
	data, _ := os.ReadFile(dir + "/.git/index")
	return data
}

// changesBy runs a script, and returns what that brings into the index.
func changesBy(t interface{ Fatal(...any) }, repo *Repo, dir, script string) []Staged {
	old := readIndex(dir)
	testenv.Shell(t, dir, script)
	changes, err := repo.IndexChanges(repo.Dir(), old, readIndex(dir))
	if err != nil {
		t.Fatal(script, ": ", err)
	}
	return changes
}

// asGitLists is the format of `git ls-files --stage`.
func asGitLists(entries []Staged) (text string) {
	for _, entry := range entries {
		text += fmt.Sprintf("%06o %x %d\t%s\n", entry.Mode, entry.ID, entry.Stage, entry.Path)
	}
	return text
}

func TestIndexChangesAgreeWithGit(t *testing.T) {
	eachIndexFormat(t, func(t *testing.T, repo *Repo, dir string) {
		names := []string{"top", "a/one", "a/b/two", "a/new", "many/7", "many/99", "z"}
		testenv.CheckSlowly(t, func(t *rapid.T) {
			script := ""
			for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 1, 4).Draw(t, "names") {
				id := strings.Repeat(rapid.StringMatching(`[1-3]`).Draw(t, "id"), 2*repo.IDSize())
				script += rapid.SampledFrom([]string{
					fmt.Sprintf("git update-index --add --cacheinfo 100644,%s,%s\n", id, name),
					fmt.Sprintf("git update-index --add --cacheinfo 100755,%s,%s --skip-worktree %[2]s\n", id, name),
					fmt.Sprintf("git update-index --force-remove %s\n", name),
					"git update-index --force-remove $(seq -f many/%g 10 160 | sort | head -n 140)\n",
					"test -z \"$(git config core.splitIndex)\" || git update-index --split-index\n",
				}).Draw(t, "how")
			}
			before := testenv.Shell(t, dir, "git ls-files -s")
			got, want := asGitLists(changesBy(t, repo, dir, script)), ""
			for line := range strings.Lines(testenv.Shell(t, dir, "git ls-files -s")) {
				if !strings.Contains(before, line) {
					want += line
				}
			}
			if got != want {
				t.Fatalf("got\n%swant\n%s", got, want)
			}
		})
		all, err := repo.IndexChanges(repo.Dir(), []byte("unreadable"), readIndex(dir))
		all = slices.DeleteFunc(all, func(entry Staged) bool { return entry.Mode == ModeTree })
		if got, want := asGitLists(all), testenv.Shell(t, dir, "git ls-files -s"); err != nil || got != want {
			t.Errorf("got %v\n%swant\n%s", err, got, want)
		}
	})
}

func TestIndexChangesHaveTreesAndConflicts(t *testing.T) {
	eachIndexFormat(t, func(t *testing.T, repo *Repo, dir string) {
		check := func(script string, want ...Staged) {
			t.Helper()
			if got := changesBy(t, repo, dir, script); !slices.Equal(got, want) {
				t.Errorf("%s gives\n%swant\n%s", script, asGitLists(got), asGitLists(want))
			}
		}
		testenv.Shell(t, dir, "echo new > a/b/two; git add a")
		got := changesBy(t, repo, dir, "git commit -qm two")
		var want []Staged
		for _, name := range []string{"", "a", "a/b"} {
			want = append(want, Staged{Path: name, Entry: Entry{ModeTree, revParse(t, dir, "HEAD:"+name)}})
		}
		if !slices.Equal(got, want) {
			t.Errorf("got\n%swant\n%s", asGitLists(got), asGitLists(want))
		}

		blob := Entry{ModeFile, revParse(t, dir, "HEAD:top")}
		sides := []Staged{{Path: "z", Entry: blob, Stage: 2}, {Path: "z", Entry: blob, Stage: 3}}
		conflict := fmt.Sprintf(`printf '100644 %x %%s\tz\n' 2 3 | git update-index --index-info`, blob.ID)
		check(conflict, sides...)
		found, err := repo.IndexEntries(repo.Dir(), readIndex(dir), []string{"z", "absent"})
		if err != nil || !slices.Equal(found, sides) {
			t.Errorf("the entries are %v, %v", found, err)
		}
		check("git update-index --force-remove z")
		// Here neither index has entries for the sides, so only the record of the conflict shows them.
		hidden := strings.ReplaceAll(conflict, `\tz`, `\ty`) + "; git update-index --force-remove y"
		check(hidden, Staged{Path: "y", Entry: blob, Stage: 2}, Staged{Path: "y", Entry: blob, Stage: 3})
	})
}

func TestIndexChangesHaveSparseFolders(t *testing.T) {
	repo, dir := newRepo(t, "", `mkdir -p in out/deep; echo 1 > in/f; echo 1 > out/deep/f; git add .; git commit -qm one
		echo 2 > out/deep/f; git commit -qam two; git sparse-checkout set --cone --sparse-index in`)
	got := changesBy(t, repo, dir, "git checkout -q HEAD~")
	want := Staged{Path: "out", Entry: Entry{ModeTree, revParse(t, dir, "HEAD:out")}, IsSkipped: true}
	if !slices.Contains(got, want) {
		t.Errorf("got\n%s", asGitLists(got))
	}
	marked, err := repo.Mark(repo.Dir(), readIndex(dir), []string{"out", "in/f"}, flipped)
	if err != nil || os.WriteFile(dir+"/.git/index", marked, 0o644) != nil {
		t.Fatal(err)
	}
	if got := testenv.Shell(t, dir, "rm in/f; git ls-files -t --sparse"); got != "S in/f\nS out/\n" {
		t.Errorf("git lists %q", got)
	}
}

func marksIf(isMarked bool) Marks {
	if isMarked {
		return BothMarks
	}
	return Differs
}

func flipped(entry Staged, _ int) Marks { return marksIf(!entry.IsSkipped) }

func TestMarkAgreesWithGit(t *testing.T) {
	eachIndexFormat(t, func(t *testing.T, repo *Repo, dir string) {
		// A split index then has entries of its own, both replaced and added.
		paths := []string{"a/b/two", "a/new", "many/100", "top"}
		testenv.Shell(t, dir, "echo new | tee "+strings.Join(paths, " ")+"; git add .; git write-tree")
		staged := testenv.Shell(t, dir, "git ls-files -s")
		for _, skipped := range [][]string{paths, paths[1:3], nil} {
			skip := func(entry Staged, _ int) Marks { return marksIf(slices.Contains(skipped, entry.Path)) }
			old := readIndex(dir)
			marked, err := repo.Mark(repo.Dir(), old, paths, skip)
			if err != nil || os.WriteFile(dir+"/.git/index", marked, 0o644) != nil {
				t.Fatal(err)
			}
			got := strings.Fields(testenv.Shell(t, dir, "git fsck >&2; git ls-files -v | sed -n 's/^s //p'"))
			if !slices.Equal(got, skipped) || testenv.Shell(t, dir, "git ls-files -s") != staged {
				t.Errorf("git skips %q, want %q and the same entries", got, skipped)
			}
			noChecksum := make([]byte, repo.IDSize())
			if bytes.HasSuffix(old, noChecksum) != bytes.HasSuffix(marked, noChecksum) {
				t.Error("index.skipHash is not kept")
			}
			if again, err := repo.Mark(repo.Dir(), marked, paths, skip); again != nil || err != nil {
				t.Errorf("marking again gives %d bytes, %v", len(again), err)
			}
		}
	})
}

func TestAlteredSharedIndexIsRefused(t *testing.T) {
	repo, dir := newRepo(t, "", "echo 1 > good; git add .; git update-index --split-index")
	if _, err := repo.IndexChanges(repo.Dir(), nil, readIndex(dir)); err != nil {
		t.Fatal(err)
	}
	testenv.Shell(t, dir, "perl -pi -e s/good/evil/ .git/sharedindex.*; git ls-files | grep evil")
	if changes, err := repo.IndexChanges(repo.Dir(), nil, readIndex(dir)); err == nil {
		t.Errorf("got %v", changes)
	}
}

// indexOf returns an index of version 2 with the paths, and with extensions given as a name and then the data.
func indexOf(repo *Repo, paths []string, extensions ...string) []byte {
	var entries []IndexEntry
	for _, name := range paths {
		entries = append(entries, IndexEntry{Path: []byte(name), Mode: ModeFile, ID: make([]byte, repo.IDSize())})
	}
	data := repo.EncodeIndex(entries)
	data = data[:len(data)-repo.IDSize()]
	for _, text := range extensions {
		data = append(binary.BigEndian.AppendUint32(append(data, text[:4]...), uint32(len(text)-4)), text[4:]...)
	}
	return repo.appendChecksum(data)
}

func TestAmbiguousIndexesAreRefused(t *testing.T) {
	repo, ab, id := Open("/absent"), []string{"a", "b"}, strings.Repeat("i", 20)
	const end, blocks = "EOIE\x00\x00\x00\x18\x00\x00\x00", "IEOT\x00\x00\x00\x01\x00\x00\x00"
	const top = "TREE\x00-1 1\n"
	good := indexOf(repo, ab, blocks+"\x0c\x00\x00\x00\x02", top+"a\x00-1 0\n", "EOIE\x00\x00\x00\x8c"+id)
	if changes, err := repo.IndexChanges("", nil, good); err != nil || len(changes) != 2 {
		t.Fatalf("got %v, %v", changes, err)
	}
	for name, data := range map[string][]byte{
		"unsorted":            indexOf(repo, []string{"b", "a"}),
		"repeated":            indexOf(repo, []string{"a", "a"}),
		"no path":             indexOf(repo, []string{""}),
		"cut off":             good[:len(good)-1],
		"false end":           indexOf(repo, ab, "EOIE\x00\x00\x00\x90"+id),
		"hidden end":          indexOf(repo, ab, "JUNK"+end+"\x90"+id),
		"false block":         indexOf(repo, ab, blocks+"\x10\x00\x00\x00\x02"),
		"too few in a block":  indexOf(repo, ab, blocks+"\x0c\x00\x00\x00\x01"),
		"two caches":          indexOf(repo, ab, "TREE", "TREE\x001 0\n"+id),
		"missing subfolder":   indexOf(repo, ab, top),
		"too deep":            indexOf(repo, ab, top+strings.Repeat("a\x00-1 1\n", maxPath)+"a\x00-1 0\n"),
		"missing shared file": indexOf(repo, ab, "link"+id),
	} {
		if changes, err := repo.IndexChanges("/absent", good, data); err == nil {
			t.Errorf("%s: got %v", name, changes)
		}
	}
}

func largeIndexes(repo *Repo) (old, data []byte) {
	var paths []string
	for i := range 100_000 {
		paths = append(paths, fmt.Sprintf("some/long/folder/%03d/file-%06d.go", i/100, i))
	}
	return indexOf(repo, paths[1:]), indexOf(repo, paths)
}

func TestEqualEntriesCostNoAllocation(t *testing.T) {
	repo := Open("/absent")
	old, data := largeIndexes(repo)
	count := testing.AllocsPerRun(1, func() {
		if changes, err := repo.IndexChanges("", old, data); err != nil || len(changes) != 1 {
			t.Errorf("got %d changes, %v", len(changes), err)
		}
	})
	if count > 100 {
		t.Errorf("%v allocations", count)
	}
}

func BenchmarkIndex(b *testing.B) {
	repo := Open("/absent")
	old, data := largeIndexes(repo)
	b.Run("scan", func(b *testing.B) {
		for b.Loop() {
			_ = ScanIndex(bytes.NewReader(data), repo.IDSize(), func(IndexEntry) bool { return true })
		}
	})
	b.Run("changes", func(b *testing.B) {
		for b.Loop() {
			_, _ = repo.IndexChanges("", old, data)
		}
	})
}

// FuzzIndex checks that an index brings nothing new to itself, and that marking it changes only the marks.
func FuzzIndex(f *testing.F) {
	repo, id := Open("/absent"), strings.Repeat("i", 20)
	shared := indexOf(repo, []string{"a", "b", "c"})
	sum := shared[len(shared)-repo.IDSize():]
	gitDir := testenv.Tree(f, map[string]string{fmt.Sprintf("%s%x", SharedIndex, sum): string(shared)})
	bit := func(word string) string {
		const head = "\x00\x00\x00\x03\x00\x00\x00\x02\x00\x00\x00\x02"
		return head + strings.Repeat("\x00", 11) + word + "\x00\x00\x00\x00"
	}
	split := indexOf(repo, []string{"", "d"}, "link"+string(sum)+bit("\x01")+bit("\x02"))
	f.Add(shared, split)
	f.Add(split, indexOf(repo, []string{"a/b"}, "TREE\x001 1\n"+id+"a\x00-1 0\n", "REUCa\x000\x00100644\x000\x00"+id))
	f.Fuzz(func(t *testing.T, old, data []byte) {
		all, err := repo.IndexChanges(gitDir, nil, data)
		some, oldErr := repo.IndexChanges(gitDir, old, data)
		if (err == nil) != (oldErr == nil) || len(some) > len(all) {
			t.Fatalf("alone it has %v, %v, and after another %v, %v", all, err, some, oldErr)
		}
		if err != nil {
			return
		}
		var paths []string
		for _, entry := range all {
			paths = append(paths, entry.Path)
		}
		marked, err := repo.Mark(gitDir, data, paths, flipped)
		if marked == nil {
			marked = data
		}
		added, addedErr := repo.IndexChanges(gitDir, data, marked)
		lost, lostErr := repo.IndexChanges(gitDir, marked, data)
		if errors.Join(addedErr, lostErr) != nil || len(added)+len(lost) > 0 {
			t.Errorf("marking (%v) adds %v, %v and loses %v, %v", err, added, addedErr, lost, lostErr)
		}
	})
}
