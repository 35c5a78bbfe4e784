package home

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

func newHome(t *testing.T) string {
	dir := hostfs.Resolve(t.TempDir()).Path + "/default"
	must(t, os.Mkdir(dir, 0o700))
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func enter(t *testing.T, dir string, items ...Item) *Stay {
	t.Helper()
	stay, err := Enter(Needs{Dir: dir, Items: items})
	must(t, err)
	t.Cleanup(stay.Leave)
	return stay
}

func names(dir string) (found []string) {
	_ = filepath.Walk(dir, func(name string, _ os.FileInfo, _ error) error {
		found = append(found, name[len(dir):])
		return nil
	})
	return found[1:]
}

func content(name string) string {
	data, _ := os.ReadFile(name)
	return string(data)
}

var oneOfEach = []Item{
	{Folder, "a", ""}, {File, "a/file", ""}, {Index, "index", "1"}, {Link, "link", "/x"}, {Setting, "setting", "1"},
	{Shortcut, "shortcut", "/y"},
}

func TestItemsStayOnlyWhileARunMayNeedThem(t *testing.T) {
	dir := newHome(t)
	first := enter(t, dir, oneOfEach...)
	enter(t, dir).Leave()
	if found := names(dir); len(found) != len(oneOfEach) {
		t.Fatal("while the first run lasts:", found)
	}
	first.Leave()
	enter(t, dir)
	if found := names(dir); len(found) != 0 {
		t.Fatal("afterwards:", found)
	}
}

func TestWhatACommandHasChangedIsKept(t *testing.T) {
	dir := newHome(t)
	enter(t, dir, oneOfEach...).Leave()
	for _, name := range []string{"a/file", "index", "setting"} {
		must(t, os.WriteFile(dir+"/"+name, []byte("own"), 0o644))
	}
	enter(t, dir, Item{Setting, "setting", "2"}, Item{Index, "index", "2"})
	got := []string{content(dir + "/a/file"), content(dir + "/setting"), content(dir + "/index")}
	if !slices.Equal(got, []string{"own", "own", "2"}) {
		t.Error(got)
	}
}

func TestNoLinkInTheHomeIsFollowed(t *testing.T) {
	dir, outside := newHome(t), newHome(t)
	must(t, os.WriteFile(outside+"/file", nil, 0o644))
	enter(t, dir, oneOfEach...).Leave()
	for _, name := range []string{"a", "setting", "index"} {
		must(t, os.RemoveAll(dir+"/"+name))
	}
	must(t, os.Symlink(outside, dir+"/a"))
	must(t, os.Symlink(outside+"/new", dir+"/setting"))
	must(t, os.Symlink(outside+"/file", dir+"/index"))
	enter(t, dir, Item{Folder, "a", ""}, Item{Folder, "a/b", ""},
		Item{Setting, "setting", "2"}, Item{Index, "index", "2"})
	if found := names(outside); !slices.Equal(found, []string{"/file"}) || content(outside+"/file") != "" {
		t.Error(found)
	}
}

func TestASpareSlotIsMergedWithoutFollowingLinks(t *testing.T) {
	dir, outside := newHome(t), newHome(t)
	needs := Needs{Dir: dir, Items: []Item{{Folder, "cache", ""}}, Overlays: []string{"cache"}}
	var stays []*Stay
	for range 2 {
		stay, err := Enter(needs)
		must(t, err)
		stays = append(stays, stay)
	}
	own, spare := stays[0].Layers[0].Upper, stays[1].Layers[0].Upper
	if own != dir+"/cache" || spare == own {
		t.Fatal(own, spare)
	}
	must(t, os.Symlink(outside, own+"/sealed"))
	must(t, os.WriteFile(own+"/first", nil, 0o644))
	must(t, os.Mkdir(spare+"/sealed", 0o755))
	must(t, os.WriteFile(spare+"/sealed/second", nil, 0o444))
	must(t, os.Chmod(spare+"/sealed", 0o555))
	t.Cleanup(func() { _ = os.Chmod(own+"/sealed", 0o755) })
	stays[0].Leave()
	stays[1].Leave()
	enter(t, dir)
	want := []string{"/first", "/sealed", "/sealed/second"}
	if found := names(own); !slices.Equal(found, want) || len(names(outside)) > 0 {
		t.Error(found, names(outside))
	}
}

func checkList(t *testing.T, name string) {
	list := []listed{{Setting, digest(name), name}}
	if got := parseList(string(formatList(list))); filepath.IsLocal(name) != slices.Equal(got, list) {
		t.Errorf("%q came back as %q", name, got)
	}
	for _, l := range parseList(name) {
		if !filepath.IsLocal(l.name) {
			t.Errorf("%q leads out of the home", l.name)
		}
	}
}

func TestTheListKeepsAnyNameInTheHome(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "..", "/", " ", "\n", `"`, `\`, "\xff", "file 0 "}
	for range 2000 {
		name := ""
		for range random.IntN(8) {
			name += pieces[random.IntN(len(pieces))]
		}
		checkList(t, name)
	}
}

func FuzzList(f *testing.F) {
	f.Add("file 0 \"../x\"\n")
	f.Fuzz(checkList)
}
