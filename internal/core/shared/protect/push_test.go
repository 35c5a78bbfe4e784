package protect

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// Each case has the user's own config, and then a series of writes to a repository with no remote. All but the last
// must land, in a repository of the user's and in one that a sandbox made.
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
		for _, isMade := range []bool{false, true} {
			user, rest, _ := strings.Cut(strings.ReplaceAll(steps, "TOP", top), "|")
			r := rulesFor(top, link.Rule{Kind: link.Hosts, Text: "allow good.test 0\nallow good.test 2222\n"},
				link.Rule{Kind: link.UserGit, Text: string(edited(t, nil, user))})
			if isMade {
				r.Made(top + "/.git")
			}
			var old []byte
			writes := strings.Split(strings.TrimSuffix(rest, "; "), ";")
			for i, words := range writes {
				data := edited(t, old, words)
				err := r.checkContent(top+"/.git/config", Config, old, data)
				if (err == nil) != (want || i < len(writes)-1) {
					t.Errorf("%s: at %q, made %t: %v", steps, words, isMade, err)
				}
				r.Installed(top+"/.git/config", Config, old, data)
				old = data
			}
		}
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
