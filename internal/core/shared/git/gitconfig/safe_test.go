package gitconfig

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// A file that passes as exact must hide no setting from the allowlist.
func TestExactFilesReadTheSameToGit(t *testing.T) {
	testenv.Need(t, "git")
	piece := rapid.SampledFrom([]string{
		"\n", "\n", "\n[core]", "\n[a \"b\"]", "[", "]", `"`, `\`, "\\\n", "\r", "\r\n", "\x00", " ", "\t", "\v", "#",
		";", "=", ".", "-", "1", "\nk=", "\npager = x", "k",
	})
	testenv.Check(t, func(t *rapid.T) {
		text := "[s]\nk=" + strings.Join(rapid.SliceOfN(piece, 0, 8).Draw(t, "pieces"), "")
		settings, exact := ParseExact([]byte(text))
		if !exact {
			return
		}
		git := exec.Command("git", "config", "--file", "-", "--list", "--null", "--name-only")
		git.Stdin = strings.NewReader(text)
		want, err := git.Output()
		got := ""
		for _, setting := range settings {
			got += setting.Key + "\x00"
		}
		if got != string(want) || err != nil {
			t.Fatalf("%q: got %q, and git %q, %v", text, got, want, err)
		}
	})
}

func TestHarmlessSettings(t *testing.T) {
	for text, want := range map[string]bool{
		"user.name=x": true, "color.diff.meta=red": true, "branch.a.b.merge=refs/heads/a": true,
		"branch.a.remote=.":         true,
		"remote.o.url=git@a.test:r": true, "remote.o.url=ssh://[::1]/r": true, "remote.o.url=../r": true,
		"submodule.a/b.update=rebase": true,
		"core.pager=x":                false, "core.fsmonitor=x": false, "core.sshcommand=x": false,
		"alias.st=!x":      false,
		"include.path=x":   false,
		"filter.a.clean=x": false, "diff.a.textconv=x": false, "credential.helper=x": false,
		"hook.a.command=x": false, "user.signingkey=x": false,
		"remote.o.uploadpack=x": false, "remote.o.vcs=x": false, "remote.o.proxy=x": false,
		"remote.pushdefault=x": false, "url.a.insteadof=b": false,
		"remote.o.url=ext::sh": false, "remote.o.url=evil://x": false, "remote.o.url=-oProxyCommand=x:y": false,
		"remote.o.url=ssh://-oX/r":      false,
		"remote.https://a.test/r.url=x": false, "branch.a.remote=ext::sh": false, "branch.a.mergeoptions=-s x": false,
		"submodule.a.update=!x": false, "submodule.../a.url=x": false, "submodule.a.path=../x": false,
		"submodule.a.path=a\r": false,
	} {
		if key, value, _ := strings.Cut(text, "="); (Setting{key, value}).IsHarmless() != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}
