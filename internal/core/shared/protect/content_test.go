package protect

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestPartialClonesComeOverHTTP(t *testing.T) {
	const http, ssh = "[remote \"o\"]\nurl = https://a.test/r\n", "[remote \"o\"]\nurl = ssh://a.test/r\n"
	r := rulesFor("/no/such")
	for _, mark := range []string{
		"promisor = true\n", "partialclonefilter = blob:none\n", "[extensions]\npartialclone = o\n",
	} {
		for _, c := range []struct {
			old, data  string
			made, want bool
		}{
			{http, http + mark, true, true},
			{http + mark, "", true, true},
			{ssh + mark, ssh + mark + "[user]\nname = a\n", false, true},
			{http, http + mark, false, false},
			{ssh, ssh + mark, true, false},
			{http + mark, ssh + mark, true, false},
			{http + mark, "[remote \"o\"]\n" + mark, true, false},
		} {
			owner := map[bool]repoOwner{true: sandboxOwned, false: userOwned}[c.made]
			err := r.checkConfig("/no/such/.git/config", []byte(c.old), []byte(c.data), owner)
			if (err == nil) != c.want {
				t.Errorf("%+v: %v", c, err)
			}
		}
	}
}

// twoFacedIndex lists "a", and by its offset table "../b". It is for SHA-256.
func twoFacedIndex() []byte {
	words := func(values ...int) (data []byte) {
		for _, value := range values {
			data = binary.BigEndian.AppendUint32(data, uint32(value))
		}
		return data
	}
	entry := func(name string) []byte {
		data := slices.Concat(words(0, 0, 0, 0, 0, 0, 0o100644, 0, 0, 0), bytes.Repeat([]byte{1}, sha256.Size),
			[]byte{0, byte(len(name))}, []byte(name))
		return append(data, make([]byte, 8-len(data)%8)...)
	}
	shown, hidden := slices.Concat([]byte("DIRC"), words(2, 1), entry("a")), entry("../b")
	spare, table := append([]byte("XXXX"), words(len(hidden))...), append([]byte("IEOT"), words(12)...)
	sum := sha256.Sum256(slices.Concat(spare, table))
	// The sum runs on into the file's own, which git does not check.
	return slices.Concat(shown, spare, hidden, table, words(1, len(shown)+len(spare), 1), []byte("EOIE"),
		words(24, len(shown)), sum[:], make([]byte, 20))
}

func TestAnOffsetTableIsFoundWhereGitLooks(t *testing.T) {
	testenv.Need(t, "git")
	top, index := testenv.Tree(t, nil), twoFacedIndex()
	git := func(args ...string) string {
		output, _ := exec.Command("git", append([]string{"-C", top}, args...)...).CombinedOutput()
		return strings.TrimSpace(string(output))
	}
	git("init", "--object-format=sha256")
	if err := os.WriteFile(top+"/.git/index", index, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Log("git lists", git("-c", "index.threads=3", "ls-files"))
	if err := rulesFor(top).checkIndex(top+"/.git/index", index); err == nil ||
		!strings.Contains(err.Error(), "offset table") {
		t.Error(err)
	}
}

func TestAnOptionalHooksFolderIsProtected(t *testing.T) {
	top := testenv.Tree(t, map[string]string{".git/config": "[core]\nhooksPath = :(optional)tools/hooks\n"})
	r, hook := rulesFor(top), top+"/tools/hooks/pre-commit"
	r.Approach(hook)
	if r.Classify(hook, unix.S_IFREG).Class != Listed {
		t.Error("the hook can be written")
	}
}
