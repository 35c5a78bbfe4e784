package protect

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

const usersConfig = `[remote "origin"]
	url = https://a.test/r
	fetch = +refs/heads/*:refs/remotes/origin/*
[branch "main"]
	remote = origin
	merge = refs/heads/main
`

// edited applies words to a config: KEY=VALUE sets, KEY+=VALUE adds, and KEY alone removes.
func edited(t *testing.T, config []byte, words string) []byte {
	t.Helper()
	values := gitconfig.ValuesOf(gitconfig.Parse(config))
	var keys []string
	for word := range strings.FieldsSeq(words) {
		key, value, isSet := strings.Cut(word, "=")
		key, isAdded := strings.CutSuffix(key, "+")
		if !isAdded {
			values[key] = nil
		}
		if isSet {
			values[key] = append(values[key], value)
		}
		keys = append(keys, key)
	}
	data, err := gitconfig.Set(config, keys, values)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Each case is a series of writes. All but the last must land.
func TestRemotesAndUpstreams(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/.git/": "", "ws/up.git/": "", "ws/file": "gitdir: /x", "lib/": ""})
	if err := os.Symlink("/tmp", root+"/ws/link"); err != nil {
		t.Fatal(err)
	}
	const fork, topic = "remote.f.url=https://f.test/r; ", "branch.t.remote=origin; branch.t.merge=refs/heads/main; "
	for steps, want := range map[string]bool{
		fork + "remote.f.fetch=+refs/heads/*:refs/remotes/f/*; remote.f.gh-resolved=base":            true,
		fork + topic + "branch.t.remote=f; branch.t.merge=refs/heads/t; branch.t.pushremote=f":       true,
		fork + "branch.t.remote=f; remote.f.url remote.g.url=https://f.test/r; branch.t.remote=g":    true,
		"branch.t.remote=.; branch.t.merge=refs/heads/main":                                          true,
		"branch.t.remote=git@f.test:r branch.t.merge=refs/pull/1/head":                               true,
		"branch.main.remote branch.main.merge branch.m.remote=origin branch.m.merge=refs/heads/main": true,
		"branch.main.remote branch.main.merge; branch.main.remote=origin":                            true,

		"remote.origin.fetch+=+refs/heads/a:refs/remotes/origin/a":        true,
		"remote.origin.fetch+=+refs/pull/*/head:refs/remotes/origin/pr/*": true,
		"remote.pushdefault=origin":                                       true,
		"remote.f.url=ROOT/ws/up.git":                                     true,
		"remote.f.url=file://ROOT/ws/up.git/../up.git":                    true,
		"submodule.a.url=ROOT/lib":                                        true,
		"blame.ignorerevsfile=.git-blame-ignore-revs":                     true,

		"remote.f.url=/elsewhere":              false,
		"remote.f.pushurl=file:///elsewhere":   false,
		"remote.f.url=../r":                    false,
		"remote.f.url=~/r":                     false,
		"remote.f.url=up.git":                  false,
		"remote.f.url=ROOT/lib":                false,
		"remote.f.url=ROOT/ws/link/r":          false,
		"remote.f.url=ROOT/ws/link/../up.git":  false,
		"remote.f.url=ROOT/ws/file":            false,
		"remote.f.url=file://ROOT/ws/%2e%2e/r": false,
		"remote.f.url=ROOT/ws/a:b/../../r":     false,
		"submodule.a.url=/elsewhere":           false,
		"branch.t.remote=/elsewhere":           false,
		"branch.t.pushremote=undefined":        false,
		"remote.pushdefault=/r":                false,
		"remote.link.url=https://f.test/r; branch.t.remote=link; remote.link.url": false,
		"branch.t.remote=.; branch.t.merge=refs/x/y":                              false,
		"branch.t.merge=refs/x/y; branch.t.remote=.":                              false,
		"branch.main.remote=.":                                                    false,
		"branch.main.merge=refs/pull/1/head":                                      false,
		"branch.main.remote=https://f.test/r":                                     false,
		"branch.main.remote=ROOT/ws/up.git":                                       false,
		fork + "branch.main.remote=f":                                             false,
		fork + "branch.main.pushremote=f":                                         false,
		fork + "remote.pushdefault=f":                                             false,
		fork + "branch.main.remote branch.main.merge; branch.main.remote=f":       false,
		fork + "remote.f.fetch=+refs/heads/*:refs/remotes/origin/*":               false,
		fork + "remote.f.fetch=+refs/heads/*:refs/remotes/*":                      false,
		fork + "remote.f.fetch=+refs/heads/*:refs/heads/*":                        false,
		"remote.origin.fetch+=+refs/heads/a:refs/remotes/origin/main":             false,
		"remote.origin.fetch+=^refs/heads/main":                                   false,
		"remote.origin.fetch":                                                     false,
		"remote.origin.url":                                                       false,
		"remote.origin.pushurl=https://f.test/r":                                  false,
	} {
		r := rulesFor(root+"/ws", link.Rule{Kind: link.Readable, Path: root + "/lib"})
		name, old := root+"/ws/.git/config", []byte(usersConfig)
		writes := strings.Split(strings.ReplaceAll(steps, "ROOT", root), ";")
		for i, words := range writes {
			data := edited(t, old, words)
			err := r.checkContent(name, Config, old, data)
			if (err == nil) != (want || i < len(writes)-1) {
				t.Errorf("%s: at %q: %v", steps, words, err)
			}
			r.Installed(name, Config, old, data)
			old = data
		}
	}
}

func TestTheHarmlessPartLands(t *testing.T) {
	top := testenv.Tree(t, map[string]string{".git/": ""})
	r, name, old := rulesFor(top), top+"/.git/config", []byte(usersConfig)
	const harmless = "branch.t.remote=f branch.t.merge=refs/heads/t remote.f.url=https://f.test/r user.name=a"
	const unsafe = " core.hookspath=.husky/_ branch.main.remote=. branch.main.merge=refs/heads/t"
	data := edited(t, old, harmless+unsafe)
	removed, added := gitconfig.Changes(edited(t, old, harmless), r.harmlessPart(name, old, data))
	if removed != nil || added != nil {
		t.Errorf("it lacks %q, and has %q", removed, added)
	}
	if part := r.harmlessPart(name, old, edited(t, old, unsafe)); part != nil {
		t.Errorf("got %q", part)
	}
	if got := HookFolders(name, data, ""); !slices.Equal(got, []string{top + "/.husky/_"}) {
		t.Errorf("got %q", got)
	}
}

func TestRelativeSubmoduleURLs(t *testing.T) {
	top := testenv.Tree(t, map[string]string{"a/.git/config": usersConfig, "b/.git/config": ""})
	for place, want := range map[string]bool{
		"a ../lib": true, "a ../../../home/x": false,
		"a /elsewhere": false,
		"b ./lib":      true, "b ../../lib": false,
	} {
		dir, url, _ := strings.Cut(place, " ")
		err := rulesFor(top).checkModules(top+"/"+dir+"/.gitmodules", nil, edited(t, nil, "submodule.s.url="+url))
		if (err == nil) != want {
			t.Errorf("%s: %v", place, err)
		}
	}
}

func TestWhatARepositorysConfigRunsIsProtected(t *testing.T) {
	top := testenv.Tree(t, map[string]string{
		".git/config": "[core]\nhooksPath = .\nfsmonitor = tools/watch --fast\n" +
			"[credential]\nhelper = !'./my helper' get\n",
	})
	for name, want := range map[string]Class{
		"pre-commit": Listed, "tools/watch": Listed, "my helper": Listed, "tools/other": Free, "main.go": Free,
		".git/remotes/origin": Hook, ".git/branches/origin": Hook, ".git/refs/remotes/origin": Free,
	} {
		if got := rulesFor(top).ClassOf(Write{Path: top + "/" + name, Kind: unix.S_IFREG}).Class; got != want {
			t.Errorf("%s: got class %d, want %d", name, got, want)
		}
	}
}
