package gitconfig

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// Whatever a remote's address, git reads its stop, refuses a bare push, and takes one that names a branch.
func TestAStopHoldsOnlyABarePush(t *testing.T) {
	testenv.Need(t, "git")
	dir := testenv.Tree(t, nil)
	testenv.Shell(t, dir, "git init -q; git commit -q --allow-empty -m first; git init -q --bare to.git")
	testenv.CheckSlowly(t, func(t *rapid.T) {
		address := rapid.StringMatching(`[ -~é]{0,20}(@\{0\}|\^\{\}|:/first|\*|-g1234)?`).Draw(t, "address")
		stop := Stop([]Setting{{"remote.origin.url", address}}, "origin")
		config := Format([]Setting{{"remote.origin.url", dir + "/to.git"}, {"push.default", "current"}, stop})
		if err := os.WriteFile(dir+"/.git/config", config, 0o600); err != nil || !stop.IsStop() {
			t.Fatal(stop, err)
		}
		said := testenv.Shell(t, dir, "git push -q origin HEAD:refs/heads/named; ! git push")
		if !strings.Contains(said, "run cordon review") {
			t.Fatal(said)
		}
	})
}
