package podman

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

func onAMac(t *testing.T, files map[string]string) Backend {
	files["home/"], files["ws/"] = "", ""
	root := testenv.Tree(t, files)
	c, err := config.Load(config.Host{Home: root + "/home", Dir: root + "/ws",
		Environ: []string{"HOME=" + root + "/home"}}, "", "", "")
	if err != nil {
		t.Fatal(err)
	}
	return newOn(c, "darwin")
}

func TestAMacKeepsItsOwnVenv(t *testing.T) {
	for _, c := range []struct {
		files map[string]string
		want  bool
	}{
		{map[string]string{"ws/pyproject.toml": ""}, true},
		{map[string]string{"ws/.venv/": ""}, true},
		{map[string]string{"ws/go.mod": ""}, false},
		{map[string]string{"ws/.venv/": "", "home/.config/cordon/config.toml": "filesystem.map = {'.venv' = 'mine'}"},
			false},
	} {
		isMapped := slices.ContainsFunc(onAMac(t, c.files).Settings(), func(s config.Setting) bool {
			return s.Key == policy.Map.String() && s.Values[0] == ".venv=.venv_linux"
		})
		if isMapped != c.want {
			t.Errorf("%v: mapped is %v", c.files, isMapped)
		}
	}
}

func TestAMacIsHandedNoDescriptor(t *testing.T) {
	b := onAMac(t, map[string]string{})
	list, err := b.arguments("name", &layout.Plan{
		Walls: link.Walls{Mounts: []link.Mount{{Op: link.Bind, Source: "/a,rw", Path: "/a,rw"}}},
	})
	line := strings.Join(list, " ")
	if err != nil || strings.Contains(line, "preserve-fds") ||
		!strings.HasSuffix(line, "-- "+"localhost/cordon:latest"+" "+string(link.Bridged)) ||
		!strings.Contains(line, `type=bind,"source=/a,rw","destination=/a,rw",nosuid,ro,`) {
		t.Error(line, err)
	}
	if !strings.HasSuffix(b.Init(), "/home/.local/share/cordon/linux/cordon") ||
		!strings.Contains(strings.Join(b.Describe(), ""), "never run on a real Mac") {
		t.Error(b.Init(), b.Describe())
	}
}

func TestNoLimitOnProcessesIsANumber(t *testing.T) {
	for setting, want := range map[string]string{"": "--pids-limit=4194304", "limits.pids = 100": "--pids-limit=164"} {
		if got := onAMac(t,
			map[string]string{"home/.config/cordon/config.toml": setting}).limitFlags(); !slices.Contains(got, want) {
			t.Errorf("%q: got %q", setting, got)
		}
	}
}
