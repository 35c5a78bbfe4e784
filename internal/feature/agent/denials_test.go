package agent

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/test/testenv"
)

// spoil changes a text in all that the agent is given.
func spoil(l *Launch, old, wrong string) {
	for name, text := range l.Config.Launch.Files {
		l.Config.Launch.Files[name] = strings.ReplaceAll(text, old, wrong)
	}
	for i, place := range l.Config.Launch.Setup.Places {
		l.Config.Launch.Setup.Places[i].Text = strings.ReplaceAll(place.Text, old, wrong)
	}
	for i, arg := range l.Argv {
		l.Argv[i] = strings.ReplaceAll(arg, old, wrong)
	}
}

func TestEachAgentsDenialsAreChecked(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/": ""})
	own := config.Setting{Key: "commands.deny", Values: []string{"make {deploy,clean}", "git reset --hard"}}
	// Without its word, the agent would not act on the rules.
	vital := map[string]string{
		"claude": "Bash", "codex": "forbidden", "copilot": "--deny-tool", "gemini": "adminPolicyPaths",
		"opencode": `"deny"`, "pi": "before", "qwen": `"deny"`,
	}
	for _, name := range Names() {
		if err := plan(t, name, root, "ws", own).CheckDenials(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		mistakes := [][2]string{{vital[name], "other"}, {"deploy", "all"}, {"clean", "deploy"}}
		if name == "pi" { // it is given no commands
			mistakes = mistakes[:1]
		}
		for _, mistake := range mistakes {
			l := plan(t, name, root, "ws", own)
			spoil(l, mistake[0], mistake[1])
			if l.CheckDenials() == nil {
				t.Errorf("%s passes with %s in place of %s", name, mistake[1], mistake[0])
			}
		}
	}
}
