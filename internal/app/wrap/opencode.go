package wrap

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // for the plugin
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

//go:embed plugin/cordon.js
var plugin string

// firstPlugin is the SHA-256 of the last release's plugin. It still wraps each call, but carries no files in /tmp.
const firstPlugin = "e76e3387ed4b7a26b59f21df97698f4a35bf4b1b960ce34018a36e2d7db1afe4"

const pluginFile = "plugins/cordon.js"

func (in *Install) isFirstPlugin(text string) bool {
	template := strings.Replace(text, compactJSON(in.dir), `"INSTALL_DIR"`, 1)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(template))) == firstPlugin
}

// projectVariable is set by the plugin.
const projectVariable = "CORDON_PROJECT"

// openCodeEdits installs the plugin. It sets the shell in the config as well, which holds even if no plugin is loaded.
func (in *Install) openCodeEdits(home string) []edit {
	installed, _ := in.backup()
	name := path.Join(home, config.OpenCodeFiles[0])
	for _, other := range config.OpenCodeFiles {
		_, isInstalled := installed.Files[path.Join(home, other)]
		if isInstalled || (len(installed.Files) == 0 && hostfs.Resolve(path.Join(home, other)).Exists) {
			name = path.Join(home, other)
		}
	}
	return []edit{
		editJSON(name, func(d *document) error { return d.set(in.script(callScript), "shell") },
			func(d, earlier *document) { d.restore(earlier, "shell") }),
		{name: path.Join(home, pluginFile), apply: func(string) (string, error) {
			return strings.Replace(plugin, `"INSTALL_DIR"`, compactJSON(in.dir), 1), nil
		}},
	}
}

func (in *Install) openCodeCommand(args []string) (c shellCall, err error) {
	switch last := len(args) - 1; {
	case last > 0 && args[last-1] == "-c":
		c.Script = cmp.Or(args[last], ":")
	case last > 0 || (last == 0 && args[0] != "-l"):
		return c, fmt.Errorf("the shell was given %q, where Cordon expects -c and a command", args[0])
	}
	dir, _ := in.Host.Getenv(projectVariable)
	if dir == "" {
		dir, _ = os.Readlink("/proc/" + strconv.Itoa(os.Getppid()) + "/cwd")
	}
	c.Project, err = in.projectAt(dir)
	return c, err
}
