package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// checkName returns an error for a name that no profile can have. The config checks its characters.
func checkName(name string) error {
	switch name {
	case "":
		return fmt.Errorf("name an agent: %s, or one from your config", strings.Join(Names(), ", "))
	case "sandbox":
		return errors.New(`no agent can be named "sandbox", as [agents.sandbox] marks Spacebot's config; rename it`)
	}
	return nil
}

// check finds the mistakes in a profile that has the right shape. An error starts with the key.
func (a *Agent) check() error {
	if len(a.Command) == 0 || a.Command[0] == "" {
		return fmt.Errorf("command must start with a program, as in [%q]", a.Name)
	}
	for name := range a.Variables {
		if name == "" || strings.Contains(name, "=") {
			return fmt.Errorf("variables: %q is not a variable's name", name)
		}
	}
	for usual, moved := range a.State {
		if !isPlainInHome(usual) || !strings.HasPrefix(moved, "{") || !strings.Contains(moved, "}") {
			return fmt.Errorf(`state: write %q as in "~/.mine" = "{MINE_HOME}"`, usual)
		}
	}
	for _, glob := range a.Resume.Sessions {
		if _, err := path.Match(glob, ""); err != nil || !isPlainInHome(glob) {
			return fmt.Errorf("resume.sessions: %q is not a glob that starts with ~/", glob)
		}
	}
	return cmp.Or(a.checkFiles(), a.checkSeed())
}

func isPlainInHome(name string) bool {
	return strings.HasPrefix(name, "~/") && path.Clean(name) == name
}

func (a *Agent) checkFiles() error {
	for _, name := range slices.Sorted(maps.Keys(a.Files)) {
		isPlain := path.IsAbs(name) && path.Clean(name) == name && name != "/"
		if !isPlain && !isPlainInHome(name) {
			return fmt.Errorf("files: %q is not a plain path that starts with / or ~/", name)
		}
		for dir := path.Dir(name); len(dir) > 1; dir = path.Dir(dir) {
			if a.Files[dir] != nil {
				return fmt.Errorf("files: %q is a file, so it cannot hold %q", dir, name)
			}
		}
	}
	return nil
}

func (a *Agent) checkSeed() error {
	for name, content := range a.Seed {
		if !isPlainInHome(name) {
			return fmt.Errorf("seed: %q is not a plain path that starts with ~/", name)
		}
		if _, isText := content.(string); isText {
			continue
		}
		if _, isTable := content.(map[string]any); !isTable {
			return fmt.Errorf("seed: %q takes a table or a text", name)
		}
		if slices.Contains([]string{".toml", ".yaml", ".yml"}, path.Ext(name)) {
			return fmt.Errorf("seed: %q would be replaced with JSON; give it as a text", name)
		}
		if _, err := json.Marshal(content); err != nil {
			return fmt.Errorf("seed: %q: %w", name, err)
		}
	}
	return nil
}
