package layout

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/reach"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestHomeNameIsStable(t *testing.T) {
	for agent, want := range map[string]string{
		"": "ea0135bca5e3bd815f5b7b8f8c83d86f/default", "default": "ea0135bca5e3bd815f5b7b8f8c83d86f/agent-default",
	} {
		if got := homeName("/project", agent); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// checkGlob holds that the walk's shortcuts lose no match.
func checkGlob(t rapid.TB, pattern, name string) {
	if !doublestar.ValidatePattern(pattern) || path.Clean("/"+name) != "/"+name || !doublestar.MatchUnvalidated(pattern,
		name) {
		return
	}
	var set globSet
	set.add(pattern, 0)
	if set.first(name) != 0 {
		t.Fatalf("%q does not match %q", pattern, name)
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if !set.mayHold(dir) {
			t.Fatalf("%q would skip %q on the way to %q", pattern, dir, name)
		}
	}
}

func drawPath(t *rapid.T, parts ...string) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 3).Draw(t, "parts"), "/")
}

func TestGlobShortcuts(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		checkGlob(t, drawPath(t, "a", "*", "**", "?", "{a,b/a}", "[ab]", "*b"), drawPath(t, "a", "b", "ab"))
	})
}

func FuzzGlob(f *testing.F) {
	f.Add("**/{a,b/c}/*.pem", "x/b/c/d.pem")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if len(pattern) < 24 && name != "" && path.Clean("/"+pattern) == "/"+pattern {
			checkGlob(t, pattern, name)
		}
	})
}

// accessAt works out from the mounts alone what a host path gets.
func accessAt(mounts []link.Mount, name string) (readable, writable bool) {
	for _, mount := range mounts {
		if mount.Op != link.Pin && paths.Within(name, mount.Path) {
			readable = mount.Op == link.Bind
			writable = readable && mount.Flags&link.Writable != 0
		}
	}
	return readable, writable
}

func TestMountsMatchThePolicy(t *testing.T) {
	files := map[string]string{}
	for _, top := range []string{"ws", "a", "a-b"} {
		for _, rest := range []string{"a/a", "a/b", "b/a", "b/b"} {
			files[top+"/"+rest] = ""
		}
	}
	root := testenv.Tree(t, files)
	loaded, err := config.Load(config.Host{Dir: root + "/ws", Home: root + "/home"}, "", "", "")
	if err != nil {
		t.Fatal(err)
	}
	testenv.Check(t, func(t *rapid.T) {
		var layer policy.Layer
		for range rapid.IntRange(0, 6).Draw(t, "rules") {
			key := rapid.SampledFrom([]string{"read", "write", "deny_read", "deny_write"}).Draw(t, "key")
			pattern := path.Join(root, rapid.SampledFrom([]string{"ws/*", "ws/a", "a", "a-b", "a*"}).Draw(t, "top"),
				drawPath(t, ".", ".", "a", "b", "**"))
			if err := layer.Set(loaded.Base(), "filesystem."+key, pattern, "test"); err != nil {
				t.Fatal(err)
			}
		}
		c := loaded.With(&layer)
		plan, err := New(c, Shape{Guarded: false}, Secrets{})
		if err != nil {
			t.Fatal(err)
		}
		for file := range files {
			name := root + "/" + file
			listed := func(key policy.Key) bool {
				return slices.ContainsFunc(c.Policy.Entries(key), func(e policy.Entry) bool {
					return e.Path().Covers(name)
				})
			}
			granted := paths.Within(name, c.Workspace) || listed(policy.Write)
			wantRead := (granted || listed(policy.Read)) && !listed(policy.DenyRead)
			wantWrite := granted && wantRead && !listed(policy.DenyWrite)
			if plan.Sees(name) != wantRead || plan.MayWrite(name) != wantWrite {
				t.Fatalf("%s: the plan's look-up differs from read %v and write %v", file, wantRead, wantWrite)
			}
			if readable, writable := accessAt(plan.Walls.Mounts, name); readable != wantRead || writable != wantWrite {
				t.Fatalf("%s: readable %v and writable %v, want %v and %v", file, readable, writable, wantRead,
					wantWrite)
			}
		}
	})
}

// A preset replaces a system-wide file that holds a login. The file API must not read the real one.
func TestAFileThatIsReplacedForItsLoginIsNotSeen(t *testing.T) {
	root, file := testenv.Tree(t, map[string]string{"ws/": ""}), hostfs.Resolve("/etc/group").Path
	c, err := config.Load(config.Host{Dir: root + "/ws", Home: root + "/home"}, "", "", "")
	if err != nil {
		t.Fatal(err)
	}
	c.Presets = map[string]config.Preset{"@npm": {Files: map[string]string{file: ""}}}
	plan, err := New(c, Shape{Guarded: true}, Secrets{})
	if err != nil {
		t.Fatal(err)
	}
	if plan.Sees(file) || !plan.Sees(path.Dir(file)) {
		t.Error("only the replaced file must be out of sight")
	}
}

func TestADotenvIsHiddenWithNoDisguiser(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/.env": "TOKEN=real-value"})
	c, err := config.Load(config.Host{Dir: root + "/ws", Home: root + "/home"}, "", "", "")
	if err != nil {
		t.Fatal(err)
	}
	plan, err := New(c, Shape{Guarded: true}, Secrets{})
	if err != nil {
		t.Fatal(err)
	}
	if shown := reach.New(plan.Walls.Mounts).MountAt(root + "/ws/.env"); shown.Source != link.EmptyFile {
		t.Errorf("got %+v", shown)
	}
}
