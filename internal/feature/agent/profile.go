package agent

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// builtIn has a folder for each agent. Its TOML files, one for each topic, are merged table by table.
//
//go:embed profiles
var builtIn embed.FS

// Names lists the built-in profiles.
func Names() (names []string) {
	folders, _ := builtIn.ReadDir("profiles")
	for _, folder := range folders {
		names = append(names, folder.Name())
	}
	return names
}

// builtInSettings returns a built-in profile, or an empty one. Under [files], "@NAME" stands for that file's text.
func builtInSettings(name string) (object, error) {
	settings := object{}
	if !slices.Contains(Names(), name) {
		return settings, nil
	}
	folder := "profiles/" + name + "/"
	topics, _ := fs.Glob(builtIn, folder+"*.toml")
	for _, topic := range topics {
		data, _ := builtIn.ReadFile(topic)
		var part object
		if err := toml.Unmarshal(data, &part); err != nil {
			return nil, fmt.Errorf("%s: %w", topic, err)
		}
		settings.merge(part)
	}
	files := settings.child("files")
	for place, content := range files {
		if text, _ := content.(string); strings.HasPrefix(text, "@") {
			data, err := builtIn.ReadFile(folder + text[1:])
			if err != nil {
				return nil, err
			}
			files[place] = string(data)
		}
	}
	return settings, nil
}

// Named returns a built-in profile with the user's sections for that name laid over it, or those sections alone.
func Named(name string, own ...policy.Profile) (*Agent, error) {
	settings, err := builtInSettings(name)
	if err != nil {
		return nil, err
	}
	for _, section := range own {
		for _, member := range section.Members {
			field, _ := fieldNamed(reflect.TypeFor[Agent](), member.Name)
			if err := checkShape(section.Reader, "agents."+name+"."+member.Name, member, field); err != nil {
				return nil, err
			}
			settings.merge(object{member.Name: valueOf(member)})
		}
	}
	a := &Agent{Name: name}
	data, err := toml.Marshal(settings)
	if err == nil {
		err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(a)
	}
	if err != nil {
		return nil, fmt.Errorf("the profile of %s: %w", name, err)
	}
	if a.Command == nil {
		return nil, fmt.Errorf("there is no agent %q; use one of %s, "+
			"or set command under [agents.%[1]s] in your config", name, strings.Join(Names(), ", "))
	}
	if err := a.check(); err != nil {
		return nil, fmt.Errorf("agents.%s.%w", name, err)
	}
	a.Title = cmp.Or(a.Title, name)
	return a, nil
}

// program is the name of the agent's program.
func (a *Agent) program() string { return path.Base(a.Command[0]) }
