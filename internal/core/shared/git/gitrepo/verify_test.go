package gitrepo

import (
	"bytes"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func patientVerifier(repo *Repo) *Verifier { return repo.NewVerifier(time.Now().Add(time.Hour)) }

func onlyPack(t *testing.T, dir string) string {
	t.Helper()
	indexes, _ := filepath.Glob(dir + "/.git/objects/pack/*.idx")
	if len(indexes) != 1 {
		t.Fatalf("the packs are %q", indexes)
	}
	return strings.TrimSuffix(indexes[0], ".idx")
}

func TestGitsOwnObjectsAreSound(t *testing.T) {
	const large = "head -c 17000000 /dev/zero > large; git add large; git commit -qm large\n"
	for _, options := range []string{"", "--object-format=sha256"} {
		repo, dir := newRepo(t, options, history+large+"git gc -q\n"+strings.ReplaceAll(large, "17", "18"))
		v := patientVerifier(repo)
		if v.IsForgedPack(onlyPack(t, dir)) {
			t.Error("the pack is taken for forged")
		}
		loose, _ := filepath.Glob(dir + "/.git/objects/??/*")
		for _, name := range loose {
			if v.IsForgedObject(name, FromHex(filepath.Base(filepath.Dir(name))+filepath.Base(name))) {
				t.Errorf("%s is taken for forged", name)
			}
		}
		var got []string
		for _, id := range v.Commits {
			got = append(got, hex.EncodeToString([]byte(id)))
		}
		slices.Sort(got)
		const list = "git cat-file --batch-all-objects --batch-check | awk '$2 == \"commit\" { print $1 }'"
		if want := strings.Fields(testenv.Shell(t, dir, list)); !slices.Equal(got, want) || v.IsPartial {
			t.Errorf("found the commits %q, partly: %v, and git has %q", got, v.IsPartial, want)
		}
	}
}

func TestWhatCannotBeCheckedIsPartial(t *testing.T) {
	const delta = "seq 3000 > a; git add a; git commit -qm one; echo >> a; git commit -qam two; git gc -q"
	repo, dir := newRepo(t, "", delta)
	small := patientVerifier(repo)
	small.largestDelta = 1000
	for name, v := range map[string]*Verifier{"large": small, "late": repo.NewVerifier(time.Time{})} {
		if v.IsForgedPack(onlyPack(t, dir)) || !v.IsPartial {
			t.Errorf("%s: partial: %v", name, v.IsPartial)
		}
	}
}

// Whatever byte of a pack changes, either the Verifier objects, or git reads nothing that it did not read before.
func TestNoAlteredPackPasses(t *testing.T) {
	repo, dir := newRepo(t, "", history+"git gc -q; rm -f .git/objects/pack/*.rev; chmod u+w .git/objects/pack/*")
	pack := onlyPack(t, dir)
	ids := strings.Fields(testenv.Shell(t, dir, "git cat-file --batch-all-objects --batch-check='%(objectname)'"))
	readAll := func() ([]byte, error) {
		git := exec.Command("git", "-C", dir, "cat-file", "--batch")
		git.Stdin = strings.NewReader(strings.Join(ids, "\n") + "\n")
		return git.Output()
	}
	want, _ := readAll()
	checksums := repo.PackChecksums(pack)
	if !repo.MatchesChecksums(pack, checksums) {
		t.Fatal("the pack does not match its own checksums")
	}
	testenv.Check(t, func(t *rapid.T) {
		name := pack + rapid.SampledFrom([]string{".idx", ".pack"}).Draw(t, "file")
		old, _ := os.ReadFile(name)
		defer func() { _ = os.WriteFile(name, old, 0o644) }()
		altered := slices.Clone(old)
		at := int(rapid.Uint32().Draw(t, "place")*2654435761) % len(old) // rapid favours small numbers
		altered[at] ^= rapid.ByteRange(1, 255).Draw(t, "change")
		_ = os.WriteFile(name, altered, 0o644)

		if repo.PackChecksums(pack) == checksums && repo.MatchesChecksums(pack, checksums) {
			t.Fatal("it matches its old checksums")
		}
		if v := patientVerifier(repo); v.IsForgedPack(pack) || v.IsPartial {
			return
		}
		got, err := readAll()
		if err == nil && !bytes.Contains(got, []byte(" missing\n")) && !bytes.Equal(got, want) {
			t.Fatal("it passes, and git reads other content")
		}
	})
}

func FuzzVerify(f *testing.F) {
	f.Add([]byte(""), []byte("PACK"))
	repo := Open(f.TempDir())
	f.Fuzz(func(t *testing.T, tables, content []byte) {
		index := slices.Concat([]byte("\xfftOc\x00\x00\x00\x02"), make([]byte, 255*4), []byte{0, 0, 0, 1}, tables)
		p := &pack{index, content, 20}
		v := patientVerifier(repo)
		if !v.isSoundPack(p) || v.IsPartial {
			return
		}
		var u unpacker
		u.begin(v.largestDelta)
		if found := u.read(p, p.offsetAt(0)); repo.idOf(found.kind, found.data) != p.idAt(0) {
			t.Errorf("%q passes as %x", found.data, p.idAt(0))
		}
	})
}
