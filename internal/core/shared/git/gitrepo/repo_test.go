package gitrepo

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// history has ten branches whose trees differ little, so that a pack holds them as deltas.
const history = `mkdir -p a/b; for i in $(seq 40); do echo $i > a/b/file$i; done; ln -s a link
for i in $(seq 10); do echo $i > a/b/changing; git add .; git commit -qm $i; git branch topic/$i; done
git rm -q a/b/changing; git commit -qm gone; git branch -qD topic/3
`

func TestBranchesAgreeWithGit(t *testing.T) {
	testenv.Need(t, "git")
	for name, script := range map[string]string{
		"loose":          "git init -q\n" + history,
		"packed":         "git init -q\n" + history + "git gc -q --aggressive",
		"deltas by name": "git init -q\n" + history + "git -c repack.useDeltaBaseOffset=false repack -qadf",
		"SHA-256":        "git init -q --object-format=sha256\n" + history + "git gc -q",
		"shared": "git init -q first; cd first\n" + history +
			"cd ..; git clone -q --shared --mirror first .git",
		"reftable": "git init -q --ref-format=reftable\n" + history,
		"large reftables": "git init -q --ref-format=reftable\n" + history +
			`seq 900 | sed 's|.*|create refs/heads/many& HEAD|' | git update-ref --stdin; git gc -q`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			usage := testenv.Shell(t, dir, "git init -h 2>&1 || true")
			if strings.Contains(name, "reftable") && !strings.Contains(usage, "ref-format") {
				testenv.Lacks(t, "this test needs git 2.45 or later")
			}
			testenv.Shell(t, dir, script)
			repo := Open(dir + "/.git")
			const list = "for i in 1 2 4 5 6 7 8 9 10; do echo $(git rev-parse topic/$i topic/$i:a/b/changing); done"
			for line := range strings.Lines(testenv.Shell(t, dir, list)) {
				commit, want, _ := strings.Cut(strings.TrimSpace(line), " ")
				if entry, _ := repo.At(commit, "a/b/changing"); fmt.Sprintf("%x", entry.ID) != want {
					t.Errorf("%s has %x, and git says %s", commit, entry.ID, want)
				}
			}
			head := strings.TrimSpace(testenv.Shell(t, dir, "git rev-parse HEAD"))
			if entry, isRead := repo.At(head, "a/b/changing"); !isRead || entry.Mode != 0 {
				t.Errorf("the deleted file is %v", entry)
			}
			if link, _ := repo.At(head, "link"); link.Mode != ModeLink || !repo.IsBlob(link.ID, []byte("a")) {
				t.Errorf("the link is %v", link)
			}
		})
	}
}

func TestForgedObjectsAreNotBelieved(t *testing.T) {
	testenv.Need(t, "git")
	dir := t.TempDir()
	testenv.Shell(t, dir, `git init -q; echo good > file; git add .; git commit -qm good
		good=$(git rev-parse HEAD^{tree})
		echo evil > file; git add .; evil=$(git write-tree); at() { echo $1 | sed 's|..|.git/objects/&/|'; }
		cp -f $(at $evil) $(at $good); git show HEAD:file | grep evil`)
	head := strings.TrimSpace(testenv.Shell(t, dir, "git rev-parse HEAD"))
	if entry, isRead := Open(dir+"/.git").At(head, "file"); isRead {
		t.Errorf("got %v", entry)
	}
}

func TestRefNamesAgreeWithGit(t *testing.T) {
	testenv.Need(t, "git")
	part := rapid.SampledFrom([]string{"a", "a", "b", "/", "/", ".", ".lock", "@", "{", " ", "~", "\\", "é", "-"})
	testenv.CheckSlowly(t, func(t *rapid.T) {
		name := "refs/" + strings.Join(rapid.SliceOfN(part, 0, 5).Draw(t, "parts"), "")
		if want := exec.Command("git", "check-ref-format", name).Run() == nil; IsRefName(name) != want {
			t.Fatalf("for %q, git says %v", name, want)
		}
	})
}

func TestIndexAgreesWithGit(t *testing.T) {
	testenv.Need(t, "git")
	dir := t.TempDir()
	testenv.Shell(t, dir, "git init -q")
	testenv.CheckSlowly(t, func(t *rapid.T) {
		script := "rm -f .git/index; git read-tree --empty\n"
		names := rapid.SliceOfN(rapid.StringMatching(`([ab]{1,9}/){0,30}[c-e]{1,9}`), 0, 5)
		for _, name := range names.Draw(t, "names") {
			script += "git update-index --add --cacheinfo 120000," + strings.Repeat("1", 40) + "," + name + "\n"
			if rapid.Bool().Draw(t, "extended") {
				script += "git update-index --skip-worktree " + name + "\n"
			}
		}
		version := rapid.IntRange(3, 4).Draw(t, "version")
		want := testenv.Shell(t, dir, fmt.Sprint(script, "git update-index --index-version ", version,
			"; git ls-files -s"))
		got := ""
		Open(dir+"/.git").Index(dir+"/.git", func(entry IndexEntry) bool {
			got += fmt.Sprintf("%o %s 0\t%s\n", entry.Mode, hex.EncodeToString(entry.ID), entry.Path)
			return true
		})
		if got != want {
			t.Fatalf("got %q\nwant %q", got, want)
		}
	})
}

// FuzzFormats checks that no input makes a reader crash, hang or grow past its bounds.
func FuzzFormats(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x01"), []byte("\x00\x00\x91\x00\x04"))
	table := []byte("REFT\x01" + strings.Repeat("\x00", 19) + "r\x00\x00\x24\x00\x08a\x00\x00\x00\x00\x00")
	f.Add(table, []byte("\x60\x00"))
	f.Fuzz(func(t *testing.T, data, other []byte) {
		_ = ScanIndex(bytes.NewReader(data), 20, func(IndexEntry) bool { return true })
		(&Stack{idSize: 20, Refs: map[string]string{}, Stashes: map[uint64]LogEntry{}}).addTable(data)
		parsePacked(string(data))
		parseLog(string(data))
		parseTree(data, 20)
		p, u := &pack{index: data, content: other, idSize: 20}, unpacker{largest: MaxObject, budget: MaxObject}
		u.read(p, 0)
		u.read(p, p.locate(strings.Repeat("a", 20)))
		if out := applyDelta(data, other, MaxObject); len(out) > 2*MaxObject {
			t.Errorf("a delta made %d bytes", len(out))
		}
	})
}
