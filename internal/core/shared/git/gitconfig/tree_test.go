package gitconfig

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestConditionsHoldWhereGitSaysSo(t *testing.T) {
	testenv.Need(t, "git")
	const url = "https://corp.test/team/app.git"
	home := testenv.Tree(t, map[string]string{"work/app/": ""})
	testenv.Shell(t, home, "cd work/app; git init -q; git remote add origin "+url)
	conditions := []string{
		"gitdir:~/work/", "gitdir:~/play/", "gitdir:./work/", "gitdir:app/", "gitdir:app", "gitdir/i:~/WORK/",
		"gitdir:~/WORK/", "gitdir:~/*/app/.git", "hasconfig:remote.*.url:https://corp.test/**",
		"hasconfig:remote.*.url:https://corp.test/*", "unknown:x",
	}
	testenv.CheckSlowly(t, func(t *rapid.T) {
		names := []string{".gitconfig", "one", "two", "three"}
		for i, name := range names {
			text := fmt.Sprintf("[test]\nfile = %s\n", name)
			for _, later := range names[i+1:] {
				text += fmt.Sprintf("[includeIf %q]\npath = %s\n", rapid.SampledFrom(conditions).Draw(t, "if"), later)
			}
			if err := os.WriteFile(home+"/"+name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		reader := Reader{Home: home, Real: func(name string) string { return name }, Read: func(name, _ string) []byte {
			data, _ := os.ReadFile(name)
			return data
		}}
		var got []string
		place := Repository{GitDir: home + "/work/app/.git", URLs: []string{url}}
		for _, s := range Flatten(place.Holds, reader.File(home+"/.gitconfig")) {
			got = append(got, s.Value)
		}
		want := strings.Fields(testenv.Shell(t, home, "git -C work/app config --get-all test.file"))
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("[include]\npath = self\n[includeIf \"gitdir:~/a\"]\npath = self\n[a \"b\"]\nc = d"))
	f.Fuzz(func(t *testing.T, data []byte) {
		reader := Reader{
			Home: "/home", Real: func(name string) string { return name },
			Read: func(_, _ string) []byte { return data },
		}
		for _, s := range Flatten(Always, reader.File("/home/self")) {
			if again := Parse(Format([]Setting{s.Setting})); len(again) != 1 || again[0].Key != s.Key {
				t.Fatalf("%q came back as %q", s.Setting, again)
			}
		}
	})
}
