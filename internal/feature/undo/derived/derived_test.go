package derived

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestOnlyWhatToolsMakeIsDerived(t *testing.T) {
	testenv.Need(t, "git")
	top := testenv.Tree(t, map[string]string{
		"build/ws/.gitignore": "\ufeffdist/\r\n/target\r\nvendor\r\n", "build/ws/vendor/patched.go": "",
		"build/ws/lib/node_modules/kept.js": "",
		"build/ws/site/dist/.git/":          "", "plain/": "",
	})
	testenv.Shell(t, top+"/build/ws", "git init -q; git add -f vendor lib")
	var finder Finder
	for name, want := range map[string]string{
		"node_modules/a/node_modules/b": "node_modules", "a/dist/x": "a/dist", "target/x": "target",
		"a/__pycache__/x": "a/__pycache__",
		"node_modules":    "", "a/target/x": "", "build/x": "", "vendor/new.go": "", "lib/node_modules/x": "",
		"site/dist/x":                    "",
		".git/refs/heads/node_modules/x": "", "src/x": "",
	} {
		root := top + "/build/ws"
		if got := strings.TrimPrefix(finder.Around(root, root+"/"+name), root+"/"); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	if !finder.Is(top+"/plain/node_modules") || finder.Is(top+"/plain/build") {
		t.Error("with no repository, only the unmistakable names count")
	}
}

func TestIgnoringAgreesWithGit(t *testing.T) {
	testenv.Need(t, "git")
	top := testenv.Tree(t, map[string]string{"a/build/": ""})
	testenv.Shell(t, top, "git init -q")
	// None of these names a, which would hide all beneath it.
	line := rapid.StringMatching(
		`[!#]?(/|a/|/a/|\*\*/|\*/|b/)?` +
			`(build|bu\*|b\?ild|[Bb]uild|\[Bb\]uild|\{build\}|other|build/\*|build/\*\*)/? ?\r?\n`)
	testenv.CheckSlowly(t, func(t *rapid.T) {
		for _, file := range []string{"/.gitignore", "/a/.gitignore"} {
			if err := os.WriteFile(top+file, []byte(strings.Join(rapid.SliceOfN(line, 0, 4).Draw(t, file), "")),
				0o644); err != nil {
				t.Fatal(err)
			}
		}
		want := testenv.Shell(t, top, "git check-ignore a/build || true") != ""
		if isIgnored(top, top+"/a/build") != want {
			t.Fatalf("git says %v", want)
		}
	})
}

func FuzzIgnore(f *testing.F) {
	f.Add("*\n!/a/**/b[u]ild/\n", "a/build")
	f.Fuzz(func(t *testing.T, text, rel string) {
		if ignored, _ := lastMatch(text+"\n!*", "a/build"); ignored {
			t.Error("an exception at the end did not hold")
		}
		lastMatch(text, rel[:min(len(rel), 40)])
	})
}
