package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestResolveAgreesWithTheKernel(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"a/a/b/": "", "a/b": "->a/b", "b": "->a/b/..", "a/a/loop": "->loop",
		"loop": "->/", "a/gone": "->nowhere"})
	testenv.Check(t, func(t *rapid.T) {
		name := root + "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "..", ".", "loop",
			"gone"}), 1, 5).Draw(t, "parts"), "/")
		want, err := filepath.EvalSymlinks(name)
		if got := Resolve(name); got.Exists != (err == nil) || (err == nil && got.Path != want) {
			t.Fatalf("%s: got %+v, want %q, %v", name, got, want, err)
		}
	})
}

func TestWritesFollowNoLink(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"real/file": "kept", "link": "->real"})
	if err := MakeDir(root+"/link/new", 0o700); err == nil || Resolve(root+"/real/new").Exists {
		t.Errorf("MakeDir went through a link: %v", err)
	}
	output, err := OpenOutput(root+"/real/file", func(string) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	if err := output.Create(nil); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Create over a file gave %v", err)
	}
	// The folder is swapped for a link after the place was fixed.
	victim := testenv.Tree(t, map[string]string{"file": "kept"})
	err = errors.Join(os.Rename(root+"/real", root+"/moved"), os.Symlink(victim, root+"/real"),
		output.Replace([]byte("new")))
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{victim + "/file": "kept", root + "/moved/file": "new"} {
		if got, _ := ReadFile(file, 100); string(got) != want {
			t.Errorf("%s holds %q", file, got)
		}
	}
}

func TestNotPublic(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"open": "", "deep/er/key": "", "shut/inner": "", "link": "->deep/er/key"})
	if err := errors.Join(os.Chmod(root+"/deep/er/key", 0o640), os.Chmod(root+"/shut", 0o711)); err != nil {
		t.Fatal(err)
	}
	got := slices.Sorted(slices.Values(NotPublic(root)))
	if !slices.Equal(got, []string{root + "/deep/er/key", root + "/shut"}) {
		t.Errorf("got %q", got)
	}
}
