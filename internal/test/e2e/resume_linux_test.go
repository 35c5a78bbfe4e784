package e2e

import (
	"regexp"
	"slices"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestAWorktreeSessionIsResumed(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		drive := map[string]struct {
			asJSON, byID, latest []string
		}{
			"claude": {[]string{"--output-format", "json"}, []string{"-p", "--resume"}, []string{"-p", "--continue"}},
			"codex":  {[]string{"--json"}, []string{"exec", "resume"}, []string{"exec", "resume", "--last"}},
			"opencode": {
				[]string{"--format", "json"}, []string{"run", "--session"}, []string{"run", "--continue"},
			},
		}[b.name]
		start := func(flag string, args ...[]string) string {
			own := slices.Concat(args...)
			return b.must("cordon", slices.Concat([]string{b.name, flag, "--"}, own, b.realAgent.model)...)
		}
		b.must("git", "-c", "user.name=t", "-c", "user.email=t@example.test", "commit", "-qm", "a", "--allow-empty")
		b.plan(shell("pwd | tee first"))
		output := start("--worktree", b.oneShot, drive.asJSON)
		id := regexp.MustCompile(`"(?:session_id|thread_id|sessionID)":"([^"]+)"`).FindStringSubmatch(output)
		if id == nil {
			b.Fatalf("no session's ID is in %s", output)
		}

		// The model's first result comes from the session's history, or else its first call is made again.
		b.plan(shell("echo no history"), shell(`test "$(cat first)" = "$PWD" && echo back > second`))
		b.holds("the output", start("--worktree=false", drive.byID, []string{id[1], "go"}), "ran with --worktree")
		b.told(0, "/worktrees/")
		b.plan(shell("echo no history"), shell(":"), shell("cat second"))
		start("--worktree", drive.latest, []string{"go"})
		b.told(0, "/worktrees/")
		b.told(2, "^back")
		b.holds("the branches", b.must("git", "branch", "--list", "cordon/*"), `\A  cordon/\S+\n\z`)
		b.holds("the workspace", b.must("ls"), "!.")
	})
}
