package presets

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// cargoConfig is the part of Cargo's config that is copied into the sandbox.
type cargoConfig struct {
	Source     map[string]cargoSource `toml:"source,omitempty"`
	Registries map[string]cargoIndex  `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `toml:"replace-with,omitempty"`
	Registry    string `toml:"registry,omitempty"`
}

type cargoIndex struct {
	Index string `toml:"index"`
}

// cargoFile returns the user's config file, or "".
func (s *search) cargoFile() string {
	home := s.PathVariable("CARGO_HOME", ".cargo")
	if home == "" {
		return ""
	}
	return firstExisting(home+"/config", home+"/config.toml")
}

func (s *search) crates() {
	var user cargoConfig
	file := s.cargoFile()
	s.readTOML(file, &user)
	inside := cargoConfig{map[string]cargoSource{}, map[string]cargoIndex{}}
	for _, name := range slices.Sorted(maps.Keys(user.Registries)) {
		fromEnv := s.variable("CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_INDEX")
		if index := s.addCargoIndex(cmp.Or(fromEnv, setting{user.Registries[name].Index, file})); index != "" {
			inside.Registries[name] = cargoIndex{index}
		}
	}
	name := "crates-io"
	for range user.Source { // a chain of replacements has no more steps than there are sources
		name = cmp.Or(user.Source[name].ReplaceWith, name)
	}
	index := s.addCargoIndex(setting{user.Source[name].Registry, file})
	if name == "crates-io" || (index == "" && inside.Registries[name].Index == "") {
		s.addDefaults("index.crates.io", "static.crates.io", "crates.io")
	} else {
		inside.Source["crates-io"] = cargoSource{ReplaceWith: name}
		if index != "" {
			inside.Source[name] = cargoSource{Registry: index}
		}
	}
	// Cargo reads this file in every folder above the project. At the root it ranks below the project's own.
	if data, err := toml.Marshal(inside); err == nil && len(inside.Source)+len(inside.Registries) > 0 {
		s.Files["/.cargo/config.toml"] = string(data)
	}
}

// addCargoIndex is addURL for an index, which is a git repository unless it starts with "sparse+".
func (s *search) addCargoIndex(index setting) string {
	plain, isSparse := strings.CutPrefix(index.value, "sparse+")
	address := s.addURL(setting{plain, index.origin})
	if isSparse && address != "" {
		return "sparse+" + address
	}
	if strings.HasPrefix(address, "https://github.com/") || strings.HasPrefix(address, "https://gitlab.com/") {
		s.Indexes = s.Indexes[:len(s.Indexes)-1] // a forge has the index's repository, but none of its crates
	}
	return address
}
