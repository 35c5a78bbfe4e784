package agent

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/test/testenv"
)

func plan(t *testing.T, name, root, workspace string, flags ...config.Setting) *Launch {
	t.Helper()
	host := config.Host{Home: root, Dir: root + "/" + workspace, Environ: []string{"PATH=/nonexistent"}}
	l, err := Plan(Request{Name: name, Host: host, Sources: config.Sources{Flags: flags}})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestTheThreeAgree(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/": ""})
	own := config.Setting{Key: "commands.deny", Values: []string{"make {deploy,clean}", "git reset --hard", "x* y"}}
	var first []string
	for i, a := range []string{"claude", "codex", "opencode"} {
		l := plan(t, a, root, "ws", own)
		rules, _ := l.denials()
		if i == 0 {
			first = rules
		} else if !slices.Equal(rules, first) {
			t.Errorf("%s denies %q, and the first %q", a, rules, first)
		}
		for _, wanted := range []string{"git push", "npm publish", "sudo", "gh", "make deploy", "git reset --hard"} {
			if !slices.Contains(rules, wanted) {
				t.Errorf("%s does not deny %s", a, wanted)
			}
		}
		if err := l.CheckDenials(); err != nil {
			t.Errorf("%s: %v", a, err)
		}
		for _, wrong := range [][2]string{{"sudoedit", "ls"}, {`"deny"`, `"ask"`}} {
			l := plan(t, a, root, "ws")
			isChanged := false
			for name, text := range l.Config.Launch.Files {
				l.Config.Launch.Files[name] = strings.ReplaceAll(text, wrong[0], wrong[1])
				isChanged = isChanged || strings.Contains(text, wrong[0])
			}
			if isChanged && l.CheckDenials() == nil {
				t.Errorf("%s passes with %s in place of %s", a, wrong[1], wrong[0])
			}
		}
	}
}
