package layout

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/test/testenv"
)

// hostTree makes a home and a workspace. In links, @ stands for the workspace.
func hostTree(t testing.TB, files, links map[string]string) string {
	top := testenv.Tree(t, files)
	for name, target := range links {
		if err := os.MkdirAll(path.Dir(top+"/"+name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.Symlink(strings.Replace(target, "@", top+"/ws", 1), top+"/"+name); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func hostPlanner(top, searchPath string) *planner {
	workspace := top + "/ws"
	environ := []string{"HOME=" + top + "/home", "PATH=" + strings.ReplaceAll(searchPath, "@", workspace)}
	host := config.Host{Home: top + "/home", Dir: workspace, Environ: environ}
	p := &planner{Config: &config.Config{Policy: policy.Defaults(), Host: host, Workspace: workspace}}
	p.grants = map[string]grant{workspace: {writable: true, mode: fs.ModeDir}}
	p.addRule(link.Workspace, workspace, "", "")
	p.addRule(link.Guarded, workspace, "", "")
	return p
}

func wantClass(t *testing.T, p *planner, kind uint32, want protect.Class, names string) {
	t.Helper()
	rules := protect.New(p.plan.Rules, "")
	for name := range strings.FieldsSeq(names) {
		if got := rules.Classify(p.Workspace+"/"+name, kind); got.Class != want {
			t.Errorf("%s: got %v, want class %d", name, got, want)
		}
	}
}

func TestDotfileTargetsAreProtected(t *testing.T) {
	files := map[string]string{"ws/bashrc": "", "ws/nvim/init.lua": "", "ws/cache/x": "", "ws/src/a": "", "ws/real": ""}
	p := hostPlanner(hostTree(t, files, map[string]string{
		"home/.bashrc": "../ws/bashrc", "home/.zshrc": "@/missing", "home/.config/nvim": "@/nvim",
		"home/.ssh/config": "@/ssh", "home/.local/bin/x": "@/x", "home/.claude/hooks/deep/stop": "@/stop",
		"home/.config/any/tool/rc": "@/rc", "home/.profile": "@/hop", "ws/hop": "real",
		"home/work": "@", "home/.dotfiles": "@", "home/src": "@/src", "home/.cache": "@/cache",
	}), "")
	p.addDotfileRules()
	wantClass(t, p, unix.S_IFREG, protect.Listed, "bashrc missing nvim/init.lua nvim/new ssh x stop rc real")
	wantClass(t, p, unix.S_IFREG, protect.Denied, "hop")
	wantClass(t, p, unix.S_IFREG, protect.Free, "README src/a cache/x")
}

func TestWorkspaceThatIsTheConfigFolder(t *testing.T) {
	files := map[string]string{"ws/fish/config.fish": "", "ws/notes/a": ""}
	p := hostPlanner(hostTree(t, files, map[string]string{"home/.config": "@"}), "")
	p.addDotfileRules()
	wantClass(t, p, unix.S_IFREG, protect.Listed, "fish/config.fish")
	wantClass(t, p, unix.S_IFREG, protect.Free, "README notes/a")
}

func TestShadowingNamesAreProtected(t *testing.T) {
	files := map[string]string{"ws/real/x": "", "ws/test/a": "", "ws/venv/bin/python": ""}
	top := hostTree(t, files, map[string]string{"ws/hop": "real", "home/bin": "@/linked"})
	for _, test := range []struct{ path, listed, free string }{
		{"@/new/bin:/usr/bin", "new/bin/git new/bin/[ new/bin/git-remote-x venv/bin/sh", "new/bin/pip new/git git"},
		{"@/hop:~/bin", "real/git linked/cordon", "real/x"},
		{"tools/bin", "tools/bin/git a/b/tools/bin/sh", "tools/git bin/git"},
		{":/usr/bin", "git ls", "test/a install/new src/ls"},
		{"/usr/bin:", "git-remote-x", "ls test"},
	} {
		p := hostPlanner(top, test.path)
		p.addShadowRules([]string{p.Workspace})
		wantClass(t, p, unix.S_IFREG, protect.Listed, test.listed)
		wantClass(t, p, unix.S_IFREG, protect.Free, test.free)
	}
	p := hostPlanner(top, "@/new/bin:@/hop")
	p.addShadowRules(nil)
	wantClass(t, p, unix.S_IFLNK, protect.Fixed, "new new/bin")
	wantClass(t, p, unix.S_IFLNK, protect.Denied, "hop")
	wantClass(t, p, unix.S_IFDIR, protect.Free, "new new/bin")
}

func BenchmarkLivedInHome(b *testing.B) {
	files := map[string]string{"ws/a": ""}
	for format, count := range map[string]int{
		".dir%d/a": 60, ".file%d": 90, "file%d": 100, ".config/app%d/a": 80, ".local/bin/tool%d": 30, ".ssh/key%d": 8,
		".claude/file%d": 15, ".config/nvim/%d": 4, ".config/git/%d": 2,
	} {
		for i := range count {
			files["home/"+fmt.Sprintf(format, i)] = ""
		}
	}
	top := hostTree(b, files, nil)
	for b.Loop() {
		p := hostPlanner(top, "/usr/local/bin:/usr/bin")
		p.addDotfileRules()
	}
}

func BenchmarkWriteWithFolderOnPath(b *testing.B) {
	for _, entry := range []string{"/usr/bin", "@/.venv/bin", "bin", "."} {
		b.Run(entry, func(b *testing.B) {
			p := hostPlanner("/absent", entry)
			p.addShadowRules([]string{p.Workspace})
			rules := protect.New(p.plan.Rules, "")
			for b.Loop() {
				rules.Classify("/absent/ws/src/app/main.go", unix.S_IFREG)
			}
		})
	}
}
