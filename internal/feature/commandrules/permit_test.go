package commandrules

import (
	"testing"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

func TestThePullRequestPermitLiftsOnlyPushAndGH(t *testing.T) {
	for _, origin := range []string{paths.AgentOrigin, "config.toml:1"} {
		rules := New(link.Commands{Rules: []link.CommandRule{
			{List: link.DenyList, Text: paths.Dangerous, Origin: origin},
			{List: link.PermitList, Text: paths.PullRequest},
		}})
		for script, isLifted := range map[string]bool{
			"git push -u origin topic": true, "git send-pack x": true, "gh pr create": true,
			"git send-email x": false, "git remote set-url origin x": false, "glab mr merge": false,
			"npm publish": false,
		} {
			isApproved := rules.Script(script, "/").Outcome == Approved
			if isApproved != (isLifted && origin == paths.AgentOrigin) {
				t.Errorf("%s, denied by %s: approved is %t", script, origin, isApproved)
			}
		}
	}
}
