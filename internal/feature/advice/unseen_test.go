package advice

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

// neighbours are the files around the workspace, which is src/app in a home.
var neighbours = map[string]string{
	"src/app/README": "", "src/js/package.json": "", "src/my lib/package.json": "", "src/go/go.mod": "",
	"src/rust/Cargo.toml": "", "src/py/pyproject.toml": "", "src/py/src/m.py": "", "src/parent/pom.xml": "",
	"src/packages/a/package.json": "", "src/data/table.csv": "", "src/up.git/objects/x": "",
	"src/js/util.js": "", "Documents/tax.py": "",
	".ssh/package.json": "", ".ssh/config": "", ".config/tool/package.json": "", "package.json": "",
}

func newHome(t *testing.T) string { return hostfs.Resolve(testenv.Tree(t, neighbours)).Path }

// grantsFor returns what is advised after a script has failed, as "ACCESS PATH" from the home.
func grantsFor(home, script string) (grants []string) {
	workspace := home + "/src/app"
	s := &search{workspace: workspace, home: home, isShown: func(name string) bool {
		return !paths.Within(name, home) || paths.Within(name, workspace) || paths.Within(workspace, name)
	}}
	c := &command{home: home, dir: workspace}
	c.addScript(script, 0)
	s.run(c, workspace)
	for _, found := range s.found {
		grants = append(grants, found.access+" "+strings.TrimPrefix(found.name, home+"/"))
	}
	return grants
}

func write(t interface{ Fatal(...any) }, name, text string) {
	err := os.MkdirAll(path.Dir(name), 0o755)
	if target, isLink := strings.CutPrefix(text, "-> "); isLink && err == nil {
		err = os.Symlink(target, name)
	} else if err == nil {
		err = os.WriteFile(name, []byte(text), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnseenDependencies(t *testing.T) {
	const site = ".venv/lib/python3.12/site-packages/"
	for _, row := range []struct{ script, file, text, want string }{
		{"npm test", "package.json", `{"dependencies": {"a": "file:../js"}}`, "read src/js"},
		{"make", "package.json", `{"dependencies": {"a": "link:../my lib"}}`, "read src/my lib"},
		{"pnpm i", "pnpm-workspace.yaml", "packages:\n  - '../packages/*'", "read src/packages/a"},
		{"yarn", "web/ui/package.json", `{"a": "portal:../../../js"}`, "read src/js"},
		{"node x", "node_modules/@me/a", "-> ../../../js", "read src/js"},
		{"CI=1 timeout 9 go test", "go.mod", "replace a => ../go // why", "read src/go"},
		{"go test", "go.work", "use (\n\t.\n\t../go\n)", "read src/go"},
		{"go test", "../go.work", "use (\n\t./app\n\t./go\n)", "read src/go.work,read src/go"},
		{"cargo build", "Cargo.toml", `a = { path = "../rust" }`, "read src/rust"},
		{"uv sync", "pyproject.toml", `a = { path = "../py", editable = true }`, "read src/py"},
		{"pip install -r requirements.txt", "requirements.txt", "-e ../py[dev]", "read src/py"},
		{".venv/bin/pytest", site + "a.pth", "HOME/src/py/src", "read src/py/src"},
		{"python -m a", site + "__editable___a_finder.py", "MAPPING = {'a': 'HOME/src/py'}", "read src/py"},
		{"./mvnw test", "pom.xml", "<parent><relativePath>../parent/pom.xml</relativePath>", "read src/parent"},
		{"make", "shared", "-> ../py/src", "read src/py/src"},
		{"cc -I../data x.c", "x.c", "", "read src/data"},
		{`sh -c 'cat "$HOME/Documents/tax.py"'`, "x", "", "read Documents/tax.py"},
		{"cp x ../data", "x", "", "write src/data"},
		{"make test", "Makefile", "CFLAGS = -I../py/src", "read src/py/src"},
		{"./tools/build.sh", "tools/build.sh", `. "$(dirname "$0")/../../py/src/m.py"`, "read src/py/src/m.py"},
		{"python3 t.py", "t.py", `sys.path.insert(0, "../py")`, "read src/py"},
		{"node t.js", "t.js", `require("../js/util")`, "read src/js/util.js"},
		{"git pull", ".git/config", "[remote \"origin\"]\nurl = ../up.git", "read src/up.git"},
		{"git push up", ".git/config", "[remote \"up\"]\nurl = HOME/src/up.git", "write src/up.git"},

		{"go test", "go.mod", "// replace a => ../go", ""},
		{"mvn test", "pom.xml", "<!--\n<relativePath>../parent</relativePath>\n-->", ""},
		{"go test", "package.json", `{"a": "file:../js"}`, ""},
		{"git diff --quiet", "package.json", `{"a": "file:../js"}`, ""},
		{"npm test", "package.json", `{"a": "file:../absent", "b": "../data"}`, ""},
		{"npm test", "testdata/package.json", `{"a": "file:../../js"}`, ""},
		{"grep a t.py", "t.py", `open("../py")`, ""},
		{"python3 t.py", "t.py", `open("../../Documents/tax.py", "../../.ssh", "../js/absent") # ../py`, ""},
		{"git diff --quiet", ".git/config", "[remote \"origin\"]\nurl = ../up.git", ""},
		{"git fetch b", ".git/config", "[remote \"origin\"]\nurl = ../up.git\n[remote \"b\"]\nurl = ../data", ""},
		{"cat notes", "notes", "-> ../../Documents/tax.py", ""},
		{"cat ~/.ssh/config; ls .. ~; echo ../js; touch ~/Documents/tax.py", "x", "", ""},
	} {
		home := newHome(t)
		write(t, path.Join(home, "src/app", row.file), strings.ReplaceAll(row.text, "HOME", home))
		if got := strings.Join(grantsFor(home, row.script), ","); got != row.want {
			t.Errorf("%s with %s: got %q, want %q", row.script, row.file, got, row.want)
		}
	}
}

func TestWorkspaceGetsOnlyProjectsAdvised(t *testing.T) {
	home := newHome(t)
	names := strings.Fields(".. .. . src js app l .ssh .config tool Documents * package.json")
	anyPath := rapid.Custom(func(t *rapid.T) string {
		start := rapid.SampledFrom([]string{"../", "../../", home + "/"}).Draw(t, "start")
		return start + strings.Join(rapid.SliceOfN(rapid.SampledFrom(names), 0, 3).Draw(t, "names"), "/")
	})
	testenv.Check(t, func(t *rapid.T) {
		_ = os.Remove(home + "/src/app/l")
		write(t, home+"/src/app/l", "-> "+anyPath.Draw(t, "link"))
		write(t, home+"/src/app/package.json", strings.Join(rapid.SliceOf(anyPath).Draw(t, "words"), "\n"))
		write(t, home+"/src/app/Makefile", strings.Join(rapid.SliceOf(anyPath).Draw(t, "recipe"), "\n"))
		for _, grant := range grantsFor(home, "make l/config l/tax.py l/tool") {
			if !strings.HasPrefix(grant, "read src/") {
				t.Fatalf("advised %q", grant)
			}
		}
	})
}

func FuzzWordsIn(f *testing.F) {
	f.Add("a = { path = \"../my lib\" } # b\n<!-- c -->d")
	f.Fuzz(func(t *testing.T, text string) {
		isNoWord := func(word string) bool { return word == "" || strings.Contains(word, "\n") }
		if slices.ContainsFunc(wordsIn(text), isNoWord) {
			t.Errorf("got %q", wordsIn(text))
		}
	})
}

func FuzzCommand(f *testing.F) {
	f.Add(`cd ..; A=../b env -i sh -c 'cc -I../x "$HOME/y"' > z`)
	f.Fuzz(func(t *testing.T, script string) {
		c := &command{home: "/h", dir: "/h/w"}
		c.addScript(script, 0)
		for _, named := range c.paths {
			if !path.IsAbs(named.name) || path.Clean(named.name) != named.name {
				t.Errorf("got %q", named.name)
			}
		}
	})
}
