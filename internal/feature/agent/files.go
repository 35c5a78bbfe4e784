package agent

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// addFiles gives the sandbox the profile's files, except where the host's administrator has put one.
func (l *Launch) addFiles() error {
	for _, name := range slices.Sorted(maps.Keys(l.agent.Files)) {
		isInHome := strings.HasPrefix(name, "~/")
		if (!path.IsAbs(name) && !isInHome) || path.Clean(name) != name {
			return fmt.Errorf("agents.%s.files: %q is not a plain path that starts with / or ~/", l.agent.Name, name)
		}
		if !isInHome && hostfs.Lstat(name).Mode != 0 {
			l.lacksFile = true
			l.warn("%s is the administrator's, so the agent does not get Cordon's; "+
				"the walls and the command rules hold all the same", name)
			continue
		}
		text, err := encode(name, l.values.tree(l.agent.Files[name]))
		if err == nil && isInHome {
			err = l.addHomeFile(name, text)
		} else {
			l.extras.Files[name] = text
		}
		if err != nil {
			return fmt.Errorf("agents.%s.files: %s: %w", l.agent.Name, name, err)
		}
	}
	return nil
}

// encode writes a text as it is, and a list as lines. A table becomes TOML if the file's name says so, and else JSON.
func encode(name string, content any) (string, error) {
	switch content := content.(type) {
	case string:
		return content, nil
	case []any:
		var text strings.Builder
		for _, line := range content {
			fmt.Fprintln(&text, line)
		}
		return text.String(), nil
	}
	if path.Ext(name) != ".toml" {
		return asJSON(content), nil
	}
	data, err := toml.Marshal(content)
	return string(data), err
}

// seed merges the profile's settings into the files of the agent's home.
func (l *Launch) seed() error {
	for name, settings := range l.agent.Seed {
		inHome, isInHome := strings.CutPrefix(path.Clean(name), "~/")
		if !isInHome {
			return fmt.Errorf("agents.%s.seed: %q must start with ~/", l.agent.Name, name)
		}
		filled, _ := l.values.tree(settings).(map[string]any)
		if err := l.home.edit(inHome, func(content object) { content.merge(filled) }); err != nil {
			return fmt.Errorf("cannot prepare the agent's home: %w; `cordon clean` drops it", err)
		}
	}
	return nil
}
