package layout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// ownFiles returns the content of all the files that a plan makes.
func ownFiles(plan *Plan) string {
	var text strings.Builder
	for _, m := range plan.Walls.Mounts {
		if m.Op == link.File {
			text.WriteString(m.Source)
		}
	}
	return text.String()
}

func TestAConfigInTheWorkspaceBringsInNoFile(t *testing.T) {
	const settings = "[core]\nhooksPath = ~/hooks\n[commit]\ntemplate = ~/diary\n[alias]\na = !~/script\n"
	files := map[string]string{"home/hooks/pre-commit": "exit 1", "home/diary": "dear diary", "home/script": "true"}
	files["home/settings"], files["ws/settings"] = settings, settings
	for included, want := range map[string]bool{"settings": true, "../ws/settings": false} {
		files["home/.gitconfig"] = "[include]\npath = " + included
		c := configFor(t, files)
		plan := planFor(t, c, Shape{})
		got := [...]bool{
			plan.Sees(c.Host.Home + "/hooks/pre-commit"), plan.Sees(c.Host.Home + "/script"),
			strings.Contains(ownFiles(plan), "dear diary"),
			!strings.Contains(fmt.Sprint(plan.Warnings), "skip your hook"),
		}
		if got != [...]bool{want, want, want, want} {
			t.Errorf("%s: got %v, and the warnings %q", included, got, plan.Warnings)
		}
	}
}

func TestAPlantedLinkBringsInNoFile(t *testing.T) {
	c := configFor(t, map[string]string{
		"home/.gitconfig": "[include]\npath = ../ws/more\n[core]\nexcludesFile = ignore\nhooksPath = ~/../ws/hooks\n",
		"ws/more":         "->../home/private", "ws/ignore": "->../home/private", "ws/hooks": "->../home/hooks",
		"home/private": "[dear]\ndiary = yes\n", "home/hooks/pre-commit": "exit 1",
	})
	plan := planFor(t, c, Shape{})
	if strings.Contains(ownFiles(plan), "diary") || plan.Sees(c.Host.Home+"/hooks/pre-commit") {
		t.Errorf("got %s", ownFiles(plan))
	}
}

func TestOnlyHooksAreShownOfAFolderWithOtherThings(t *testing.T) {
	c := configFor(t, map[string]string{
		"ws/": "", "home/.gitconfig": "[core]\nhooksPath = ~/notes\n", "home/notes/pre-commit": "exit 1",
		"home/notes/taxes/2026": "private",
	})
	plan := planFor(t, c, Shape{})
	if !plan.Sees(c.Host.Home+"/notes/pre-commit") || plan.Sees(c.Host.Home+"/notes/taxes/2026") {
		t.Errorf("got %v", plan.Paths)
	}
}

func TestARepositorysIncludeStillAsksToSign(t *testing.T) {
	plan := planFor(t, configFor(t, map[string]string{
		"ws/.git/config": "[include]\npath = ~/work\n",
		"home/work":      "[commit]\ngpgSign = true\n[private]\nnote = dear diary\n",
	}), Shape{})
	if text := ownFiles(plan); !strings.Contains(text, `gpgsign = "true"`) || strings.Contains(text, "diary") {
		t.Errorf("got %s", text)
	}
}

func TestABackendThatCannotSignSaysSo(t *testing.T) {
	c := configFor(t, map[string]string{"ws/": "", "home/.gitconfig": "[commit]\ngpgSign = true\n"})
	plan := planFor(t, c, Shape{Image: true, Copied: true})
	text := ownFiles(plan)
	if !strings.Contains(fmt.Sprint(plan.Warnings), cannotSign) || !strings.Contains(text, `gpgsign = "true"`) {
		t.Errorf("got %q, and %s", plan.Warnings, text)
	}
}

func TestWithNoSigningThereIsNoSigner(t *testing.T) {
	plan := planFor(t, configFor(t, map[string]string{"ws/": "", "home/.gitconfig": "[user]\nname = Ada\n"}), Shape{})
	if plan.Signing() != nil || strings.Contains(ownFiles(plan), link.SignerRole) {
		t.Errorf("got %s", ownFiles(plan))
	}
}
