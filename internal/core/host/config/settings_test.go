package config

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestSettingsAreTheWorkspaceOnlyByName(t *testing.T) {
	workspaces := map[string]string{
		".ssh": "", ".ssh/keys": "", ".config": "", ".config/tool": "", ".local/share": "", ".other/a": "",
		"Library/Keychains": "", "keys": "", "data/tool": "",
		".config/nvim/lua": ".config/nvim", ".dotfiles/a": ".dotfiles", "code/.a": "code/.a",
	}
	files := map[string]string{".config/.git/": "", ".config/nvim/.git/": "", ".dotfiles/.git/": ""}
	for dir := range workspaces {
		files[dir+"/"] = ""
	}
	home := testenv.Tree(t, files)
	if err := os.Symlink("keys", home+"/.aws"); err != nil {
		t.Fatal(err)
	}
	for dir, want := range workspaces {
		host := Host{Home: home, Dir: home + "/" + dir, Environ: []string{"XDG_DATA_HOME=" + home + "/data"}}
		got, err := FindWorkspace(host, "")
		if strings.TrimPrefix(got, home+"/") != want || (want == "" && !strings.Contains(err.Error(), "--workspace")) {
			t.Errorf("in %s, got %q and %v, want %q", dir, got, err, want)
		}
		if got, _ := FindWorkspace(host, "."); got != host.Dir {
			t.Errorf("%s was named, and got %q", dir, got)
		}
	}
}
