package layout

import (
	"strings"

	"github.com/cordon/cordon/internal/core/host/home"
)

// addPresetSettings puts the settings that presets have made in the private home.
func (p *planner) addPresetSettings() {
	for _, preset := range p.Presets {
		for name, content := range preset.Home {
			p.home.add(home.Item{Kind: home.Setting, Name: p.whereToolLooks(name), Content: content})
		}
	}
}

// whereToolLooks takes a file's usual name in the home. That differs if a variable has moved its tool's folder.
func (p *planner) whereToolLooks(name string) string {
	for _, t := range p.tools.wanted {
		for _, folder := range t.folders {
			rest, isInFolder := strings.CutPrefix(name, usualName(folder.usual)+"/")
			if moved, isInHome := p.home.nameOf(p.plan.Env[folder.variable]); isInFolder && isInHome {
				return moved + "/" + rest
			}
		}
	}
	return name
}
