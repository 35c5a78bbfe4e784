package config

import (
	"fmt"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// settingsFolders are in the home. Each holds keys or the settings of many programs, even if it is kept in git.
var settingsFolders = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".config", ".config/gcloud",
	".config/gh", ".local", ".local/bin", ".local/share", ".local/state", ".cache", ".cargo", ".m2", ".gradle",
	".claude", ".codex", ".gemini", "Library",
}

// unlessSettings returns a workspace that was not named, unless it is a place for the user's settings: one of
// settingsFolders, or any folder outside git that lies in one of those or in another dot folder of the home.
func unlessSettings(host Host, dir string, isWorkTree bool) (string, error) {
	var resolver hostfs.Resolver
	home := realHome(host)
	places := []string{host.XDG("CONFIG", ""), host.XDG("DATA", ""), host.XDG("STATE", "")}
	places = append(places, host.PathVariable("GNUPGHOME", ""))
	isSettings := false
	if host.Home != "" {
		isSettings = !isWorkTree && strings.HasPrefix(dir, strings.TrimSuffix(home, "/")+"/.")
		for _, name := range settingsFolders {
			places = append(places, path.Join(home, name))
		}
	}
	for _, name := range places {
		// A variable may name a folder as wide as /tmp or the home, which holds projects too.
		if top := resolver.Resolve(name).Path; name != "" && !paths.Within(home, top) && path.Dir(top) != "/" {
			isSettings = isSettings || dir == top || (!isWorkTree && paths.Within(dir, top))
		}
	}
	if isSettings {
		return "", fmt.Errorf("%s is a place for your keys and settings, so it is not taken as the workspace; "+
			"change to a project's folder, or pass --workspace %s", dir, printable.ShellWord(dir))
	}
	return dir, nil
}
