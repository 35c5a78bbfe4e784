package agent

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestCopilotGetsTheCodeThatTheUsersOwnHasUnpacked(t *testing.T) {
	const versions = ".cache/copilot/pkg/linux-x64/"
	root := testenv.Tree(t, map[string]string{"ws/planted/": "", ".ssh/": "", versions + "1.0.0/index.js": ""})
	testenv.Shell(t, root+"/"+versions, "ln -s "+root+"/.ssh 2.0.0; ln -s "+root+"/ws/planted 3.0.0")
	l := plan(t, "copilot", root, "ws")
	var shown []string
	for _, place := range l.Config.Launch.Setup.Places {
		if version, isVersion := strings.CutPrefix(place.Name, versions); isVersion {
			shown = append(shown, version)
		}
	}
	if len(shown) != 1 || shown[0] != "1.0.0" || len(l.Warnings) > 0 {
		t.Errorf("got %q, and the warnings %q", shown, l.Warnings)
	}
}
