package agent

import (
	"errors"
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

// A refresh voids the old token, so it must reach an agent that is running elsewhere.
func TestLoginFollowsARefresh(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"one/": "", "two/": ""})
	one, two := plan(t, "codex", root, "one"), plan(t, "codex", root, "two")
	const file = ".codex/auth.json"
	pass := func(from, to *Launch, token string) {
		t.Helper()
		err := from.home.edit(file, func(o object) {
			o.child("tokens")["refresh_token"] = token
			o["own"] = string(from.home)
		})
		for _, l := range []*Launch{to, from, to, from} {
			err = errors.Join(err, l.login.sync(agentRunning))
		}
		for _, l := range []*Launch{from, to} {
			held, _ := l.home.read(file)
			hasOthersField := held["own"] != nil && held["own"] != string(l.home)
			if err != nil || held.child("tokens")["refresh_token"] != token || hasOthersField {
				t.Fatalf("after %s, %s has %v (%v)", token, l.home, held, err)
			}
		}
	}
	pass(one, two, "first")
	pass(two, one, "second")
	pass(one, two, "third")
}

// Every later release must read this.
func TestFormatOne(t *testing.T) {
	root := testenv.Tree(t, map[string]string{
		"ws/": "", ".local/state/cordon/logins/v1/codex.json": `{".codex/auth.json": {"OPENAI_API_KEY": "made-up"}}`,
	})
	l := plan(t, "codex", root, "ws")
	err := l.login.sync(agentNotStarted)
	held, _ := l.home.read(".codex/auth.json")
	isInItsHome := strings.HasSuffix(string(l.home), "/launch-codex")
	if err != nil || l.Keyless != nil || held["OPENAI_API_KEY"] != "made-up" || !isInItsHome {
		t.Errorf("%s has %v (%v)", l.home, held, err)
	}
}
