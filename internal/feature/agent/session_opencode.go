package agent

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// startOpenCodeQuickly is for a run whose only plugin is Cordon's. OpenCode loads no plugin until it has tried to
// install the plugins' SDK in each of its config folders. That takes seconds, or a minute with no registry, and
// Cordon's plugin does not use the SDK. So OpenCode starts with npm offline, and the plugin takes that back.
func (l *Launch) startOpenCodeQuickly(request *supervisor.Request) {
	env := map[string]string{"NPM_CONFIG_OFFLINE": "true", "CORDON_QUICK_START": "1"}
	maps.Copy(env, request.Env)
	request.Env = env
	for _, lock := range l.openCodeLocks(request.Config) {
		_ = hostfs.RemoveAll(lock) // this follows no link, also on the way
	}
}

// openCodeLocks returns the locks that an install leaves if it is cut short. OpenCode would wait a minute for them.
func (l *Launch) openCodeLocks(c *config.Config) (locks []string) {
	for _, dir := range []string{
		c.Host.Home + "/.config/opencode", string(l.home) + "/.config/opencode", c.Workspace + "/.opencode",
	} {
		name := sha1.Sum([]byte("npm-install:" + dir))
		locks = append(locks, fmt.Sprintf("%s/.local/state/opencode/locks/%x.lock", l.home, name))
	}
	return locks
}

// hasOnlyCordonsPlugin errs toward no. c is the config of the run, whose workspace may be a worktree.
func (l *Launch) hasOnlyCordonsPlugin(c *config.Config) bool {
	if l.agent.Name != "opencode" || l.lacksFile || slices.Contains(l.request.Args, "--pure") {
		return false
	}
	for _, name := range []string{
		"NPM_CONFIG_OFFLINE", "OPENCODE_PURE", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_CONFIG_CONTENT",
	} {
		if l.getenv(name) != "" {
			return false
		}
	}
	if hasOpenCodeCode(l.onHost("~/.config/opencode")) || hasOpenCodeCode(l.onHost("~/.opencode")) {
		return false
	}
	for dir := c.StartDir(); paths.Within(dir, c.Workspace) && dir != "/"; dir = path.Dir(dir) {
		if namesOpenCodePlugin(dir) || hasOpenCodeCode(dir+"/.opencode") {
			return false
		}
	}
	return true
}

// hasOpenCodeCode reports whether a config folder has a plugin or a tool, which may need packages.
func hasOpenCodeCode(dir string) bool {
	exists := func(name string) bool { return hostfs.Lstat(path.Join(dir, name)).Mode != 0 }
	return slices.ContainsFunc([]string{"plugin", "plugins", "tool", "tools"}, exists) || namesOpenCodePlugin(dir)
}

func namesOpenCodePlugin(dir string) bool {
	files := []string{"config.json", "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"}
	return slices.ContainsFunc(files, func(name string) bool {
		data, _ := hostfs.ReadFile(path.Join(dir, name), maxStateFile)
		return bytes.Contains(data, []byte(`"plugin`))
	})
}
