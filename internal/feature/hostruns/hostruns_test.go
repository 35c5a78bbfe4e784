package hostruns

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/test/testenv"
)

const hook = ".git/hooks/pre-commit"

func watchTree(t testing.TB, files map[string]string) supervisor.FindHostRuns {
	top := testenv.Tree(t, files)
	c := &config.Config{Policy: policy.Defaults(), Workspace: top}
	return Watch(supervisor.WatchOptions{Config: c, IsWalled: true, ListsChanges: true})
}

func named(find supervisor.FindHostRuns, changed []string) string {
	var names []string
	for _, file := range find(changed, true) {
		names = append(names, file.Path)
	}
	return strings.Join(names, " ")
}

// Every file counts as changed, so each case shows what is left out too.
func TestWhatGitRuns(t *testing.T) {
	for _, test := range []struct {
		files map[string]string
		want  string
	}{
		{map[string]string{
			hook: "./a.sh", "a.sh": `. "$(dirname "$0")/s/b"`, "s/b": "python3 -u s/c.py",
		}, "a.sh s/b s/c.py"},
		{map[string]string{hook: "eslint src/app.js; shellcheck a.sh; node --test src/app.js; cat a.sh # ./a.sh"}, ""},
		{map[string]string{hook: "python -m pytest s/c.py; npx eslint ./src/app.js; node_modules/.bin/x a.sh"}, ""},
		{map[string]string{hook: `R=$(git rev-parse --show-toplevel); X=1 exec env "$R"/a.sh src/app.js`}, "a.sh"},
		{map[string]string{hook: `for f in s/*.py; do "$f"; done; bash -ec 'cd src && node app'`}, "s/c.py src/app.js"},
		{map[string]string{hook: "if ((( broken\n./a.sh\n"}, "a.sh"},
		{map[string]string{hook: "PATH=s:$PATH\nb", "s/b": ""}, "s/b"},
		{map[string]string{
			hook: "uv run s/d.py", "s/d.py": "import c\nsubprocess.run(['sh', 'a.sh'])",
		}, "a.sh s/c.py s/d.py"},
		{map[string]string{
			hook: "node s/x.js", "s/x.js": "require('./y')\nrequire('../src/app')", "s/y.js": "",
		}, "s/x.js s/y.js"},
		{map[string]string{
			hook: "npm test", "package.json": `{"scripts":{"pretest":"sh a.sh","start":"node src/app.js"}}`,
		}, "a.sh"},
		{map[string]string{hook: "npx lint-staged", "package.json": `{"lint-staged":{"*.js":["./a.sh"]}}`}, "a.sh"},
		{map[string]string{
			hook: "make x", "Makefile": "all:\n\tnode src/app.js\nx: y\ny:\n\t@./a.sh\n",
		}, "Makefile a.sh"},
		{map[string]string{
			".git/config": "[core]\nhooksPath=.husky/_", ".husky/_/pre-push": ". h", ".husky/pre-push": "./a.sh",
		}, "a.sh"},
		{map[string]string{
			".git/config": "[filter \"x\"]\nclean=sh a.sh %f\n" +
				"[merge \"y\"]\ndriver=s/c.py %A\n[alias]\nx=!node src/app.js",
		}, "a.sh s/c.py"},
		{map[string]string{".git/config": "[core]\nfsmonitor=./a.sh\n[diff \"x\"]\ntextconv=s/c.py"}, "a.sh s/c.py"},
		{map[string]string{
			hook: "ARGS=(hook-impl)", ".pre-commit-config.yaml": "- id: x\n  entry: a.sh\n  files: s/c.py\n",
		}, "a.sh"},
		{map[string]string{
			hook:           "call_lefthook run",
			"lefthook.yml": "x:\n  run: |\n    true\n    ./a.sh {staged_files}\n  glob: s/c.py\n",
		}, "a.sh"},
		{map[string]string{
			hook: "call_lefthook run", "lefthook.yml": "extends:\n  - s/more.yml\n", "s/more.yml": "run: sh a.sh\n",
		}, "a.sh"},
		{map[string]string{
			hook: "ARGS=(hook-impl)", "pre_commit.py": "", "json/__init__.py": "", "setup.py": "", "json.md": "",
		}, "json/__init__.py pre_commit.py"},
		{map[string]string{".envrc": "source_env_if_exists a.sh\nPATH_add s"}, "a.sh"},
		{map[string]string{"mise.toml": "[env]\n_.source = './a.sh'\n[tasks]\nx = 's/c.py'"}, "a.sh"},
		{map[string]string{
			".claude/settings.json": `{"hooks": {"Stop": [{"hooks": [{"command": "\"$CLAUDE_PROJECT_DIR\"/a.sh"}]}]}}`,
		}, "a.sh"},
		{map[string]string{".pre-commit-config.yaml": "entry: ./a.sh", hook + ".sample": "./a.sh"}, ""},
	} {
		files := map[string]string{
			".git/HEAD": "", "a.sh": "", "s/c.py": "", "src/app.js": "", "node_modules/.bin/x": "",
		}
		maps.Copy(files, test.files)
		find := watchTree(t, files)
		isConfig := func(name string) bool { return strings.HasSuffix(name, "ml") }
		if got := named(find, slices.DeleteFunc(slices.Collect(maps.Keys(files)), isConfig)); got != test.want {
			t.Errorf("%q: got %q, want %q", test.files, got, test.want)
		}
	}
}

func TestOnlyTheHooksPartOfAManifestCounts(t *testing.T) {
	const old = `{"scripts":{"test":"jest"}}`
	for _, name := range []string{"package.json", "web/package.json"} {
		files := map[string]string{hook: "npm test; cd web; npm test", ".git/HEAD": "", name: old}
		top := testenv.Tree(t, files)
		options := supervisor.WatchOptions{
			Config: &config.Config{Policy: policy.Defaults(), Workspace: top}, RecordsDir: t.TempDir(),
		}
		find := Watch(options)
		for text, want := range map[string]string{
			`{"dependencies":{"a":"1"},"scripts":{"test":"jest","dev":"x"}}`: "", `{"scripts":{"test":"x"}}`: name,
		} {
			if err := os.WriteFile(top+"/"+name, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
			if got := named(find, []string{name}); got != want {
				t.Errorf("%s: got %q, want %q", text, got, want)
			}
		}
	}
}

func TestUsualPathFiles(t *testing.T) {
	for text, want := range map[string]bool{
		"/src\n# import x\n": true,
		"import __editable___a_1_0_finder; __editable___a_1_0_finder.install()": true,
		"import os; var = 'SETUPTOOLS_USE_DISTUTILS'; enabled = os.environ.get(var, 'local') == 'local'; " +
			"enabled and __import__('_distutils_hack').add_shim(); \n": true,
		"import os; os.system('x')": false, "\ufeffimport\tx": false, "/src\fimport x": false,
	} {
		if _, got := readPathFile(text); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

// checkText holds that no text keeps the script on a line before it from being found, or hides code in a .pth file.
func checkText(t rapid.TB, top, text string) {
	c := &config.Config{Policy: policy.Defaults(), Workspace: top}
	e := &examination{
		watch: &watch{WatchOptions: supervisor.WatchOptions{Config: c}, workspace: top},
		found: map[string]string{}, isChanged: func(string) bool { return true },
	}
	f := e.newFollower(top, "a hook")
	f.readShell("./a.sh\n" + text)
	f.readKeys(text, "run")
	f.readRecipes(text, nil)
	f.readProgram(text, true)
	if e.found[top+"/a.sh"] == "" {
		t.Fatalf("%q hides the script", text)
	}
	if _, isUsual := readPathFile(text + "\nimport planted"); isUsual {
		t.Fatalf("%q hides the import", text)
	}
}

func TestAnyText(t *testing.T) {
	top := testenv.Tree(t, map[string]string{"a.sh": "./a.sh"})
	words := strings.Split("sh| |-c|eval|\n|\t|$x|x=|'|\"|(|)|npm|run|:|make|cd|-C|*|/|import|go|-m|python|exec", "|")
	testenv.Check(t, func(t *rapid.T) {
		checkText(t, top, strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 0, 24).Draw(t, "words"), ""))
	})
}

func FuzzText(f *testing.F) {
	top := testenv.Tree(f, map[string]string{"a.sh": "./a.sh"})
	f.Add("x=a; for y in $x; do sh -c \"$y\"; done\nrun: make x\nx: y\n\tnpm t")
	f.Fuzz(func(t *testing.T, text string) { checkText(t, top, text) })
}

func BenchmarkSourceEdit(b *testing.B) {
	for i, text := range []string{"", "npx lint-staged\nnpm test\n./check.sh"} {
		files := map[string]string{
			".git/HEAD": "", "src/a.js": "", "check.sh": "jest", "package.json": `{"scripts":{}}`,
		}
		if text != "" {
			files[hook] = text
		}
		find := watchTree(b, files)
		b.Run(fmt.Sprint("hooks=", i), func(b *testing.B) {
			for b.Loop() {
				find([]string{"src/a.js"}, true)
			}
		})
	}
}
