package presets

import (
	"cmp"
	"maps"
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Roots returns the files of root certificates that npm's, pip's and Cargo's settings name, each by the variable that
// tells its tool the same.
func (f Finder) Roots() map[string]string {
	s := f.newSearch()
	npmrc := cmp.Or(s.npmVariable("userconfig").value, s.PathVariable("", ".npmrc"))
	pip := settings{}
	for _, name := range s.pipFiles() {
		parsePipConf(s.read(name), name, pip)
	}
	var cargo struct{ HTTP struct{ CAInfo string } }
	if text := s.read(s.cargoFile()); strings.Contains(text, "cainfo") {
		_ = toml.Unmarshal([]byte(text), &cargo) // Cargo says what is wrong with it
	}
	roots := map[string]string{
		"npm_config_cafile": parseNpmrc(s.read(npmrc), npmrc)["cafile"].value,
		"PIP_CERT":          cmp.Or(pip["install.cert"], pip["global.cert"]).value,
		"CARGO_HTTP_CAINFO": cargo.HTTP.CAInfo,
	}
	home := strings.NewReplacer("${HOME}", s.Host.Home)
	for variable, name := range roots {
		if rest, isInHome := strings.CutPrefix(name, "~/"); isInHome {
			name = s.PathVariable("", rest)
		}
		roots[variable] = home.Replace(name)
	}
	maps.DeleteFunc(roots, func(_, name string) bool { return !path.IsAbs(name) })
	return roots
}
