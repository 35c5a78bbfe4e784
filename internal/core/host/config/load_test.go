package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/test/testenv"
)

const grantsAHost = `network.allow = ["a.test"]`

// newHost starts in the folder ws of a new tree.
func newHost(t *testing.T, files map[string]string) Host {
	root := testenv.Tree(t, files)
	return Host{Dir: root + "/ws", Home: root + "/home"}
}

func approveWorkspaceFile(t *testing.T, host Host, text string) {
	t.Helper()
	approval := approvals.Approval{
		Version: approvals.Version{Path: WorkspaceFile, SHA256: approvals.Digest([]byte(text))},
		Text:    func() string { return text },
	}
	if err := approvals.Open(host.StateDir(), host.Dir).Approve([]approvals.Approval{approval}); err != nil {
		t.Fatal(err)
	}
}

func withSurvey(result error) Sources {
	survey := func(approvals.Host, string, []approvals.Version) error { return result }
	return Sources{Features: Features{Survey: survey}}
}

func TestAWorkspaceFileGrantsOnlyIfApprovedAndSurveyed(t *testing.T) {
	for _, c := range []struct {
		approved string
		survey   error
		grants   int
	}{
		{grantsAHost, nil, 1},
		{grantsAHost, errors.New(".envrc is new"), 0},
		{grantsAHost + "\n", nil, 0},
	} {
		host := newHost(t, map[string]string{"ws/cordon.toml": grantsAHost})
		approveWorkspaceFile(t, host, c.approved)
		loaded, err := withSurvey(c.survey).Load(host)
		if err != nil {
			t.Fatal(err)
		}
		if got := loaded.Policy.Entries(policy.Allow); len(got) != c.grants {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAGrantOfAVoidApprovalStaysHostile(t *testing.T) {
	host := newHost(t, map[string]string{"ws/cordon.toml": "", "tools/": ""})
	approveWorkspaceFile(t, host, "[agents.a.filesystem]\nwrite = ['../tools']")
	c, err := withSurvey(nil).Load(host)
	if err != nil {
		t.Fatal(err)
	}
	tool := strings.TrimSuffix(host.Dir, "ws") + "tools/npm"
	if c.IsWritable(tool) || !c.HostileTest()(tool) {
		t.Errorf("%s should be hostile, though it is no longer writable", tool)
	}
}

func TestWhatNeedsAMissingFeatureIsRefused(t *testing.T) {
	host := newHost(t, map[string]string{
		"ws/cordon.toml": grantsAHost, "ws/own.toml": grantsAHost,
		"ws/srt.json": "{}", "ws/srt": "// settings\n{}", "ws/spacebot.toml": "[agents.sandbox]\nmode = 'enabled'",
	})
	if _, err := (Sources{File: "own.toml"}).Load(host); err != nil {
		t.Fatal(err)
	}
	approveWorkspaceFile(t, host, grantsAHost)
	for _, c := range []struct {
		sources Sources
		want    string
	}{
		{Sources{File: "srt.json"}, "another tool's format"},
		{Sources{File: "srt"}, "another tool's format"},
		{Sources{File: "spacebot.toml"}, "another tool's format"},
		{Sources{Agent: "opencode", Wrapped: true}, "OpenCode's config"},
		{Sources{File: "cordon.toml", Wrapped: true}, "`cordon on`"},
		{Sources{}, "as it was approved"},
	} {
		if _, err := c.sources.Load(host); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v, want %q", c.sources, err, c.want)
		}
	}
}
