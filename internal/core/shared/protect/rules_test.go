package protect

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

func rulesFor(workspace string, more ...link.Rule) *Rules {
	return New(append(more, link.Rule{Kind: link.Workspace, Path: workspace}, link.Rule{Kind: link.Guarded,
		Path: workspace}), "")
}

func TestClasses(t *testing.T) {
	// The workspace's own path is not judged.
	top := testenv.Tree(t, map[string]string{".claude/ws/bare/HEAD": "", ".claude/ws/bare/objects/": "",
		".claude/ws/bare/refs/": ""}) + "/.claude/ws"
	r := rulesFor(top)
	for name, want := range map[string]Class{
		"src/config": Free, "src/hooks/use.js": Free, ".git/refs/heads/config": Free, ".git/hooks/a.sample": Free,
		".git/config.lock": Free,
		".env/bin/python":  Free, ".env.example": Free, "node_modules/a/.idea/x": Free,
		".git/modules/.claude/index": Free,
		".env":                       Named, "a/.VSCode/x": Named, ".claude/node_modules/x": Named,
		"a/.gitmodules": Modules,
		".git/hooks/x":  Hook, ".git/hooks/a.sample/x": Hook, "bare/hooks/x": Hook, ".vscode/.git/hooks/x": Hook,
		".git/config/x": Fixed,
		"bare/config":   Config, "node_modules/a/.git/config": Config, ".GIT/Config.Worktree": Config,
		"a/.git": Pointer, ".git/commondir": CommonDir,
	} {
		if got := r.Classify(top+"/"+name, unix.S_IFREG).Class; got != want {
			t.Errorf("%s: got class %d, want %d", name, got, want)
		}
	}
}

func checkNames(t interface{ Fatalf(string, ...any) }, parts []string) {
	want := false
	for i, part := range parts {
		if part == "node_modules" || part == "site-packages" {
			break
		}
		want = want || paths.Match(strings.Join(parts[:i+1], "/"), i < len(parts)-1) != nil
	}
	name := "/no/such/" + strings.Join(parts, "/")
	if got := rulesFor("/no/such").Classify(name, unix.S_IFREG).Class != Free; got != want {
		t.Fatalf("%q: protected is %v", name, got)
	}
	unprotected := link.Rule{Kind: link.Unprotected, Path: name}
	if rulesFor("/no/such", unprotected).Classify(name, unix.S_IFREG).Class != Free {
		t.Fatalf("%q stays protected when unprotected", name)
	}
	if rulesFor("/no/such", unprotected, link.Rule{Kind: link.Denied, Path: path.Dir(name), Text: "no"}).Classify(name,
		unix.S_IFREG).Class != Denied {
		t.Fatalf("%q: lifting beats a denial", name)
	}
}

func TestNamesHoldAtAnyDepth(t *testing.T) {
	part := rapid.SampledFrom([]string{"a", "config", "hooks", ".env", ".env.x", ".env.sample", ".Idea", "cordon.toml",
		"node_modules", "site-packages"})
	testenv.Check(t, func(t *rapid.T) { checkNames(t, rapid.SliceOfN(part, 1, 6).Draw(t, "parts")) })
}

func FuzzClassify(f *testing.F) {
	f.Add("a/.mcp.json")
	f.Fuzz(func(t *testing.T, name string) {
		if parts := strings.Split(path.Clean("/" + name)[1:], "/"); parts[0] != "" &&
			!slices.ContainsFunc(parts, isDotGit) {
			checkNames(t, parts)
		}
	})
}

// A search for links is bounded. Git's index and the workspace's top make up for that.
func TestTrackedLinksNeedNoSearch(t *testing.T) {
	testenv.Need(t, "git")
	top := testenv.Tree(t, map[string]string{"a/b/.mcp.json": "->../../target"})
	testenv.Shell(t, top, "git init -q; git add .")
	r := rulesFor(top)
	r.examineFolder(top)
	if got := r.Classify(top+"/target", unix.S_IFREG); got.Class != Listed {
		t.Errorf("got %v", got)
	}
}

// What an earlier run noted has the top examined first. Its links must still be found.
func TestTopIsSearchedAfterAnEarlierRun(t *testing.T) {
	top := testenv.Tree(t, map[string]string{"ws/": "", "home/.bashrc": "->target", "home/sub/.git": "gitdir: none"})
	records := t.TempDir()
	if err := journal.NewMemory(records).Add(watchFact + top + "/home/sub/.git"); err != nil {
		t.Fatal(err)
	}
	r := New([]link.Rule{{Kind: link.Workspace, Path: top + "/ws"}, {Kind: link.Guarded, Path: top + "/home"}},
		records)
	r.Approach(top + "/home/target")
	if r.Classify(top+"/home/target", unix.S_IFREG).Class != Listed {
		t.Error("the link's target is not protected")
	}
}

func TestEveryProtectedNameIsRefusedAndSwept(t *testing.T) {
	files := map[string]string{}
	for i, protection := range paths.Protections {
		files[strconv.Itoa(i)+"/"+protection.Sample()] = "planted"
	}
	top := testenv.Tree(t, files)
	for name := range files {
		w := Write{Act: Create, Path: top + "/new/" + name, Kind: unix.S_IFREG}
		if rulesFor(top).Decide(w).Outcome != Refuse {
			t.Errorf("%s can be made", name)
		}
	}
	if planted := rulesFor(top).Existing(); len(planted) != len(files) {
		t.Errorf("the sweep finds only %v", planted)
	}
}

type idleWitness struct{}

func (*idleWitness) HasCreated(string) bool { return false }
func (*idleWitness) IsGit() bool            { return false }

func TestAnOrdinaryWriteAllocatesNothing(t *testing.T) {
	top := testenv.Tree(t, map[string]string{"src/": ""})
	r := rulesFor(top)
	for _, act := range []Act{Modify, Chmod, SetTimes, Create, Remove, MoveAway} {
		w := Write{Act: act, Path: top + "/src/code.go", Kind: unix.S_IFREG, Witness: &idleWitness{}}
		allocations := testing.AllocsPerRun(10, func() {
			if r.Decide(w).Outcome != Allow {
				t.Errorf("act %d is refused", act)
			}
		})
		if allocations != 0 {
			t.Errorf("act %d allocates %v times", act, allocations)
		}
	}
}
