package config

import (
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
)

// Preset is what tools in the sandbox need to use the registries of a preset such as @npm. feature/presets finds it.
type Preset struct {
	// Indexes are the registries' URLs, with no login.
	Indexes []string
	// Env holds variables to set, and Files the text of files to show, by path.
	Env, Files map[string]string
	// Home holds the text of settings for the private home, by their names in it.
	Home map[string]string
	// Git holds settings for git.
	Git []gitconfig.Setting
}

// GoSettings is how the user's go command finds modules.
type GoSettings struct {
	// Variables holds GOPATH, GOPROXY and the like, with no passwords.
	Variables map[string]string
	// FirstProxy has no name if there is no proxy, or if the settings do not say.
	FirstProxy policy.Target
}

// GoSettings returns the user's settings for the go command at a real path. known is false if the feature that
// reads them is not connected.
func (c *Config) GoSettings(program string) (settings GoSettings, known bool) {
	if c.features.GoSettings == nil {
		return GoSettings{}, false
	}
	return c.features.GoSettings(c, program), true
}
