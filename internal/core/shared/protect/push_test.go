package protect

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// Each case has the user's own config, and then a series of writes to a repository with no remote. All but the last
// must land, in a repository that the run has made.
func TestABarePushOpensNoNewWayOut(t *testing.T) {
	const (
		bad, good = "remote.f.url=https://bad.test/r; ", "remote.f.url=https://good.test/r; "
		second    = "remote.g.url=https://good.test/r; "
		follow    = "branch.t.remote=f; "
	)
	// No folder is a work tree's until it has a HEAD, so a command can write this one.
	top := testenv.Tree(t, map[string]string{".git/worktrees/x/config.worktree": "[branch \"t\"]\nremote = f\n"})
	for steps, want := range map[string]bool{
		"|" + bad + "push.default=upstream; push.autosetupremote=false":            true,
		"|remote.origin.url=git@bad.test:r":                                        true,
		"|" + good + follow + "remote.f.url=http://good.test/other":                true,
		"|remote.f.url=ssh://good.test:2222/r; " + follow:                          true,
		"push.default=current|" + second + bad:                                     true,
		"push.default=current|remote.origin.url=https://good.test/r":               true,
		"url.git@good.test:.pushinsteadof=https://good.test/|" + good + follow:     true,
		"url.https://bad.test/.insteadof=https://good.test/other|" + good + follow: true,

		"|" + bad + follow:                                                       false,
		"|" + bad + "branch.t.pushremote=f":                                      false,
		"|branch.t.remote=git@bad.test:r":                                        false,
		"|remote.f.url=git@good.test:r; " + follow:                               true,
		"|remote.f.url=ssh://good.test:23/r; " + follow:                          false,
		"|remote.f.url=https://bad.test#@good.test/; " + follow:                  false,
		"|" + good + follow + bad:                                                false,
		"|" + good + follow + "remote.f.url+=https://bad.test/r":                 false,
		"|" + good + follow + "remote.f.pushurl=https://bad.test/r":              false,
		"|" + bad + "push.default=matching":                                      false,
		"|" + bad + "push.autosetupremote=yes":                                   false,
		"|" + bad + "remote.f.mirror=true":                                       false,
		"push.default=current|" + bad:                                            false,
		"push.default=current|" + second + bad + "remote.g.url":                  false,
		"push.autosetupremote=true|" + second + "remote.origin.url=bad.test:r":   false,
		"remote.origin.push=HEAD|remote.origin.url=bad.test:r":                   false,
		"remote.pushdefault=f|" + second + bad:                                   false,
		"url.https://bad.test/.insteadof=https://good.test/|" + good + follow:    false,
		"url.git@bad.test:.pushinsteadof=https://good.test/|" + good + follow:    false,
		"url.git@bad.test:.pushinsteadof=https://bad.test/|" + bad + follow:      false,
		"url.https://bad.test/.insteadof=TOP|remote.f.url=TOP/up.git; " + follow: false,
	} {
		user, rest, _ := strings.Cut(strings.ReplaceAll(steps, "TOP", top), "|")
		r := rulesFor(top, goodHosts, link.Rule{Kind: link.UserGit, Text: string(edited(t, nil, user))})
		r.Made(top + "/.git")
		checkWrites(t, r, top, "", rest, want)
	}
}

var goodHosts = link.Rule{Kind: link.Hosts, Text: "allow good.test 0\nallow good.test 2222\n"}

// checkWrites makes a series of writes to a config that has the settings first.
func checkWrites(t *testing.T, r *Rules, top, first, steps string, lastLands bool) {
	old := edited(t, nil, first)
	writes := strings.Split(strings.TrimSuffix(steps, "; "), ";")
	for i, words := range writes {
		data := edited(t, old, words)
		err := r.checkContent(top+"/.git/config", Config, old, data)
		if (err == nil) != (lastLands || i < len(writes)-1) {
			t.Errorf("%s: at %q: %v", steps, words, err)
		}
		r.Installed(top+"/.git/config", Config, old, data)
		old = data
	}
}

func TestTheUsersRepositoryGetsNoNewDefault(t *testing.T) {
	const mine = "remote.mine.url=https://mine.test/r|"
	for steps, want := range map[string]bool{
		"|remote.origin.url=https://good.test/r":                     false,
		mine + "remote.f.url=https://bad.test/r":                     true,
		mine + "remote.f.url=https://mine.test/r; branch.t.remote=f": true,
		"|remote.origin.url=https://bad.test/r":                      false,
		"|remote.f.url=https://bad.test/r":                           false,
		mine + "remote.origin.url=https://bad.test/r":                false,
		mine + "remote.origin.url=https://good.test/r":               false,
		mine + "remote.f.url=https://good.test/r; branch.t.remote=f": false,
		mine + "branch.t.pushremote=https://good.test/r":             false,
	} {
		top := testenv.Tree(t, map[string]string{".git/": ""})
		first, rest, _ := strings.Cut(steps, "|")
		checkWrites(t, rulesFor(top, goodHosts), top, first, rest, want)
	}
}

func TestAPushToTheUsersRemoteNeedsNoNetwork(t *testing.T) {
	top := testenv.Tree(t, map[string]string{".git/": ""})
	r := rulesFor(top, link.Rule{Kind: link.Hosts})
	old := edited(t, []byte(usersConfig), "remote.mine.url=https://b.test/r")
	data := edited(t, old, "branch.t.remote=mine push.default=current")
	if err := r.checkContent(top+"/.git/config", Config, old, data); err != nil {
		t.Error(err)
	}
	if r.checkContent(top+"/.git/config.worktree", Config, nil, edited(t, nil, "push.default=current")) == nil {
		t.Error("a work tree's own config can say where a push goes")
	}
}
