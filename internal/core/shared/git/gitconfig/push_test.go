package gitconfig

import (
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestPushSettingsHoldNoToken(t *testing.T) {
	kept := PushSettings([]Setting{
		{"url.https://me:secret@a.test/secret/.insteadof", "a:"}, {"url.https://secret@.pushinsteadof", "b:"},
		{"url.https://a.test/.insteadof", "https://me:secret@b.test/"}, {"remote.origin.url", "https://secret@a.test"},
		{"branch.main.remote", "https://secret@a.test"}, {"http.extraheader", "secret"},
	})
	got := slices.Concat(Rewrites("a:r", kept), Rewrites("b:b.test/r", kept))
	if !slices.Equal(got, []string{"https://user@a.test/r", "https://user@b.test/r"}) {
		t.Errorf("got %q", got)
	}
	if text := string(Format(kept)); strings.Contains(text, "secret") {
		t.Error(text)
	}
}

// Git runs a script in place of ssh, which only prints the host.
func TestABarePushGoesToAnAddressThatIsFound(t *testing.T) {
	testenv.Need(t, "git")
	dir := testenv.Tree(t, map[string]string{"ssh": `echo "$1" >> hosts`})
	testenv.Shell(t, dir, "git init -q -b main; git commit -q --allow-empty -m x")
	remotes := []Setting{
		{"remote.origin.url", "o.test:r"}, {"remote.f.url", "f.test:r"}, {"remote.f.pushurl", "p.test:r"},
	}
	anywhere := []Setting{
		{"push.default", "current"}, {"push.default", "matching"}, {"push.default", "simple"},
		{"push.autosetupremote", "true"}, {"remote.pushdefault", "f"}, {"remote.f.mirror", "true"},
		{"remote.origin.push", "HEAD"}, {"branch.main.remote", "f"}, {"branch.main.pushremote", "f"},
		{"branch.main.merge", "refs/heads/main"}, {"url.i.test:.insteadof", "f.test:"},
		{"url.j.test:.pushinsteadof", "o.test:"},
	}
	testenv.CheckSlowly(t, func(t *rapid.T) {
		own := slices.Concat(
			rapid.SliceOfN(rapid.SampledFrom(remotes), 1, 3).Draw(t, "remotes"),
			rapid.SliceOfN(rapid.SampledFrom(anywhere[:10]), 0, 2).Draw(t, "own"))
		user := rapid.SliceOfN(rapid.SampledFrom(anywhere), 1, 3).Draw(t, "user")
		for name, settings := range map[string][]Setting{"/.git/config": own, "/user": user} {
			if err := os.WriteFile(dir+name, Format(settings), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		others := PushSettings(user)
		found := BareAddresses(own, others)
		for _, address := range found {
			found = append(found, Rewrites(address, others)...)
		}
		const push = `: > hosts; GIT_CONFIG_GLOBAL=$PWD/user GIT_SSH_VARIANT=simple GIT_SSH_COMMAND='sh ssh' ` +
			`git push 2> /dev/null || true; cat hosts`
		for host := range strings.FieldsSeq(testenv.Shell(t, dir, push)) {
			if !slices.Contains(found, host+":r") {
				t.Fatalf("git pushes to %s, which is not in %q", host, found)
			}
		}
	})
}
