package agent

// These read the set-up that the user's own agent has on the host.

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// getenv returns a variable as the agent would have it outside, unless the policy sets it.
func (l *Launch) getenv(name string) string {
	for _, entry := range slices.Backward(l.own.Policy.Entries(policy.EnvSet)) {
		if entry.Name == name {
			return entry.Text
		}
	}
	value, _ := l.own.Host.Getenv(name)
	return value
}

// xdgFolders has the variables that move folders of the home for every agent that keeps files there.
var xdgFolders = map[string]string{
	"~/.config": "{XDG_CONFIG_HOME}", "~/.cache": "{XDG_CACHE_HOME}",
	"~/.local/share": "{XDG_DATA_HOME}", "~/.local/state": "{XDG_STATE_HOME}",
}

// onHost returns where the user's own agent has a path of the profile's, or "" if there is no home.
func (l *Launch) onHost(name string) string {
	if !strings.HasPrefix(name, "~/") {
		return name
	}
	for _, moves := range []map[string]string{l.agent.State, xdgFolders} {
		for _, usual := range slices.Backward(slices.Sorted(maps.Keys(moves))) { // the longest first
			variable, rest := splitMove(moves[usual])
			if dir := l.own.Host.PathVariable(variable, ""); dir != "" && paths.Within(name, usual) {
				return path.Join(dir, rest, name[len(usual):])
			}
		}
	}
	return l.own.Host.PathVariable("", name[len("~/"):])
}

// movingVariables returns the variables that onHost follows.
func (l *Launch) movingVariables() (names []string) {
	for _, moves := range []map[string]string{l.agent.State, xdgFolders} {
		for _, moved := range moves {
			name, _ := splitMove(moved)
			names = append(names, name)
		}
	}
	return names
}

// splitMove splits "{VARIABLE}/rest".
func splitMove(moved string) (variable, rest string) {
	variable, rest, _ = strings.Cut(strings.TrimPrefix(moved, "{"), "}")
	return variable, rest
}

// ownSetting returns a text at the top of a file of the user's settings, or "". The steps that need the file report a
// fault in it.
func (l *Launch) ownSetting(file, key string) string {
	name := l.onHost(file)
	data, err := hostfs.ReadFile(name, maxStateFile)
	if err != nil {
		return ""
	}
	settings, err := parseSettings(name, data)
	if err != nil {
		return ""
	}
	value, _ := settings[key].(string)
	return value
}

// parseSettings reads TOML, or JSON with comments.
func parseSettings(name string, data []byte) (content object, err error) {
	content = object{}
	data = policy.NewDocument(name, data).Data
	switch {
	case len(bytes.TrimSpace(data)) == 0:
	case path.Ext(name) == ".toml":
		err = toml.Unmarshal(data, &content)
	default:
		if data, err = hujson.Standardize(append(data, '\n')); err == nil {
			err = decode(data, &content)
		}
	}
	return content, err
}
