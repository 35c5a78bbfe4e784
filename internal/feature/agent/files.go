package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// addFiles gives the sandbox the profile's files, except where the host's administrator has put one.
func (l *Launch) addFiles() error {
	for _, name := range slices.Sorted(maps.Keys(l.agent.Files)) {
		isInHome := strings.HasPrefix(name, "~/")
		if !isInHome && l.own.Workspace != "/" && paths.Within(name, l.own.Workspace) {
			return fmt.Errorf("agents.%s.files: %s is in the workspace; use a path such as /etc/%[1]s/%[3]s",
				l.agent.Name, printable.Line(name), printable.Line(path.Base(name)))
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

// encode writes a text as it is, and a list of texts as lines. Anything else becomes TOML if the file's name says so,
// and else JSON.
func encode(name string, content any) (string, error) {
	if text, isText := content.(string); isText {
		return text, nil
	}
	if lines, areLines := asLines(content); areLines && path.Ext(name) != ".json" {
		return lines, nil
	}
	if path.Ext(name) == ".toml" {
		data, err := toml.Marshal(content)
		return string(data), err
	}
	data, err := json.MarshalIndent(content, "", "  ")
	return string(data) + "\n", err
}

func asLines(content any) (lines string, areLines bool) {
	list, isList := content.([]any)
	var text strings.Builder
	for _, item := range list {
		line, isText := item.(string)
		if !isText {
			return "", false
		}
		text.WriteString(line + "\n")
	}
	return text.String(), isList
}

// seed puts the profile's settings and texts in the files of the agent's home.
func (l *Launch) seed() (err error) {
	for name, content := range l.agent.Seed {
		inHome := strings.TrimPrefix(name, "~/")
		switch filled := l.values.tree(content).(type) {
		case map[string]any:
			err = l.home.edit(inHome, func(settings object) { settings.merge(filled) })
		case string:
			if hostfs.Lstat(path.Join(string(l.home), inHome)).Mode == 0 {
				err = l.home.write(inHome, filled)
			}
		}
		if err != nil {
			return fmt.Errorf("cannot prepare the agent's home: %w; `cordon clean` drops it", err)
		}
	}
	return nil
}
