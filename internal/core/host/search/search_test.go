package search

import (
	"bytes"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/test/testenv"
)

func queryFor(root, suffix string) Query {
	return Query{
		Root: root, Depth: math.MaxInt, MostFolders: math.MaxInt, IsHostile: true,
		Wants: func(name string) bool { return strings.HasSuffix(name, suffix) },
		Skips: func(Folder, string) bool { return false },
	}
}

// disk is a real tree whose folders get their times from a made-up clock.
type disk struct {
	root string
	// now is the time of the process. The file system's is skew ahead, in steps of grain that start at phase.
	now, skew, grain, phase int64
	changed                 map[uint64]int64
	contents                map[string]string
}

// stamp gives the present time to each folder that has changed, and returns all paths, parents first.
func (d *disk) stamp() (names []string) {
	contents := map[string]string{}
	_ = filepath.WalkDir(d.root, func(name string, entry fs.DirEntry, _ error) error {
		names = append(names, name)
		contents[path.Dir(name)] += entry.Type().String() + entry.Name()
		if entry.IsDir() {
			contents[name] = fmt.Sprint(hostfs.Lstat(name).Inode)
		}
		return nil
	})
	for _, name := range names {
		if contents[name] != d.contents[name] {
			d.changed[hostfs.Lstat(name).Inode] = (d.now+d.skew-d.phase)/d.grain*d.grain + d.phase
		}
	}
	d.contents = contents
	return names
}

func (d *disk) load(file, context string) *Cache {
	c := Load(file, context)
	c.now = func() int64 { return d.now }
	c.stat = func(entry hostfs.Entry) (hostfs.Info, error) {
		info, err := entry.Stat()
		c.devices[info.Device] = true
		return hostfs.Info{Mode: info.Mode, Device: info.Device, Inode: info.Inode, Changed: d.changed[info.Inode]}, err
	}
	return c
}

func (d *disk) change(t *rapid.T) {
	draw := func() string {
		parts := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b.env", "c.key"}), 1, 2).Draw(t, "path")
		return d.root + "/" + strings.Join(parts, "/")
	}
	switch name := draw(); rapid.IntRange(0, 4).Draw(t, "change") {
	case 0:
		_ = os.MkdirAll(name, 0o700)
	case 1:
		_ = os.RemoveAll(name)
	case 2:
		_ = os.Rename(name, draw())
	default:
		_ = os.WriteFile(name, nil, 0o600)
	}
}

func TestACachedWalkFindsWhatAPlainOneDoes(t *testing.T) {
	top := testenv.Tree(t, nil)
	testenv.Check(t, func(t *rapid.T) {
		dir, _ := os.MkdirTemp(top, "")
		defer os.RemoveAll(dir)
		d := &disk{root: dir + "/tree", now: 1_800_000_000e9, changed: map[uint64]int64{}}
		d.grain = int64(rapid.SampledFrom([]time.Duration{10 * time.Millisecond, 2 * time.Second}).Draw(t, "grain"))
		d.skew = int64(rapid.SampledFrom([]time.Duration{0, -time.Hour, time.Hour}).Draw(t, "skew"))
		isFine := d.grain < int64(time.Second)
		if isFine {
			d.phase = 1
		}
		_ = os.Mkdir(d.root, 0o700)
		suffix := ".env"
		for range 40 {
			names := d.stamp()
			switch rapid.IntRange(0, 11).Draw(t, "step") {
			case 0, 1, 2, 3:
				d.change(t)
			case 4, 5:
				d.now += int64(rapid.SampledFrom([]time.Duration{1e6, 2 * tick, 3e9}).Draw(t, "wait"))
			case 6:
				d.now -= int64(rapid.SampledFrom([]time.Duration{2 * tick, 3e9}).Draw(t, "step back"))
				if isFine {
					d.phase++ // the kernel's ticks move with its clock
				}
			case 7:
				suffix = rapid.SampledFrom([]string{".env", ".env", ".key"}).Draw(t, "table")
			default:
				c := d.load(dir+"/cache", suffix)
				got := slices.Sorted(slices.Values(c.Walk(queryFor(d.root, suffix)).Files))
				c.work = worthSaving
				c.Save()
				want := slices.DeleteFunc(names, func(name string) bool {
					return !strings.HasSuffix(name, suffix) || d.contents[name] != ""
				})
				slices.Sort(want)
				if !slices.Equal(got, want) {
					t.Fatalf("found %q, want %q", got, want)
				}
			}
		}
	})
}

func TestOnlyAWholeCacheSparesTheListing(t *testing.T) {
	top := testenv.Tree(t, map[string]string{"tree/a/.env": ""})
	d := &disk{root: top + "/tree", now: 1e18, grain: 10, phase: 1, changed: map[uint64]int64{}}
	d.stamp()
	lists := func() (isListed bool) {
		d.now += int64(time.Second)
		c, q := d.load(top+"/cache", ""), queryFor(d.root, "")
		q.Wants = func(string) bool { isListed = true; return true }
		if found := c.Walk(q); len(found.Files) != 1 {
			t.Fatalf("found %q", found.Files)
		}
		c.work = worthSaving
		c.Save()
		return isListed
	}
	if got := []bool{lists(), lists(), lists()}; !slices.Equal(got, []bool{true, true, false}) {
		t.Fatalf("listed: %v", got)
	}
	data, _ := os.ReadFile(top + "/cache")
	_ = os.WriteFile(top+"/cache", bytes.Replace(data, []byte("w.env"), []byte("l.env"), 1), 0o600)
	if !lists() {
		t.Error("a damaged cache was used")
	}
}

func TestAWalkSaysWhereItStopped(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"a/": "", "b/": ""})
	q := queryFor(root, "")
	for q.MostFolders = 1; q.MostFolders <= 3; q.MostFolders++ {
		if found := Load("", "").Walk(q); found.IsCut != (q.MostFolders < 3) {
			t.Errorf("with room for %d folders, got %+v", q.MostFolders, found)
		}
	}
}
