package gitrepo

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// packOfCommits returns a pack whose commits are so alike that most are deltas, and git's own list of their parents.
func packOfCommits(t testing.TB, format, flags string) (pack []byte, parents string) {
	testenv.Need(t, "git")
	dir := testenv.Tree(t, nil)
	parents = testenv.Shell(t, dir, `git init -q -b main --object-format=`+format+`
		for i in 1 2 3 4 5 6; do echo $i > file; git add file; git commit -qm "$(seq 200) $i"; done
		git reset -q --hard $(git commit-tree -p HEAD~2 -p HEAD -m merge HEAD^{tree})
		echo HEAD | git pack-objects -q --revs --stdout `+flags+` > pack; git log --format='%H %P'`)
	pack, err := os.ReadFile(dir + "/pack")
	if err != nil {
		t.Fatal(err)
	}
	return pack, parents
}

func leading(pack []byte, idSize, limit int) (lines []string) {
	for id, commit := range LeadingCommits(bufio.NewReader(bytes.NewReader(pack)), idSize, limit) {
		var parents []string
		for _, parent := range commit.Parents {
			parents = append(parents, hex.EncodeToString([]byte(parent)))
		}
		lines = append(lines, fmt.Sprintf("%x %s\n", id, strings.Join(parents, " ")))
	}
	return lines
}

func TestLeadingCommitsAreGitsOwn(t *testing.T) {
	for _, test := range []struct {
		format, flags string
		idSize        int
	}{{"sha1", "--delta-base-offset", 20}, {"sha1", "", 20}, {"sha256", "", 32}} {
		pack, want := packOfCommits(t, test.format, test.flags)
		lines := leading(pack, test.idSize, 1<<20)
		if len(lines) != 7 || len(leading(pack, test.idSize, 2000)) > 2 {
			t.Errorf("%v: read %d commits of 7, or passed the limit", test, len(lines))
		}
		// However a pack is damaged, no real commit gets other parents.
		testenv.Check(t, func(t *rapid.T) {
			damaged := bytes.Clone(pack[:rapid.IntRange(1, len(pack)).Draw(t, "length")])
			damaged[rapid.IntRange(0, len(damaged)-1).Draw(t, "at")] ^= rapid.Byte().Draw(t, "bits")
			for _, line := range append(leading(damaged, test.idSize, 1<<20), lines...) {
				if strings.Contains("\n"+want, "\n"+line[:2*test.idSize]) && !strings.Contains(want, line) {
					t.Fatalf("git does not list %s", line)
				}
			}
		})
	}
}

func FuzzLeadingCommits(f *testing.F) {
	pack, _ := packOfCommits(f, "sha1", "--delta-base-offset")
	f.Add(pack)
	f.Fuzz(func(t *testing.T, pack []byte) {
		const limit, smallest = 1 << 16, 46
		if len(leading(pack, 20, limit)) > limit/smallest {
			t.Error("it has read past the limit")
		}
	})
}
