package presets

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

func (s *search) github() {
	s.addDefaults("github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com",
		"objects.githubusercontent.com", "release-assets.githubusercontent.com", "github-cloud.githubusercontent.com")
	if host := s.variable("GH_HOST"); host.value != "" {
		s.setEnv(strings.TrimPrefix(s.addURL(setting{"https://" + host.value, host.origin}), "https://"), "GH_HOST")
	}
	user := gitconfig.User(s.Host, "")
	for _, name := range user.Files {
		if place := hostfs.Resolve(name); place.Exists && !s.isTrusted(place) {
			s.warn("%s is ignored, as a sandboxed command can change it", name)
			return
		}
	}
	for _, given := range user.Settings {
		address, isURL := strings.CutPrefix(given.Key, "url.")
		address, isRewrite := strings.CutSuffix(address, ".insteadof")
		from, target, _ := parseURL(given.Value)
		if !isURL || !isRewrite || target.Name != "github.com" || !strings.HasPrefix(address, "http") {
			continue
		}
		address = s.addURL(setting{address, "git's url.*.insteadOf"})
		if address != "" && address != from {
			s.Git = append(s.Git, gitconfig.Setting{Key: "url." + address + ".insteadof", Value: from})
		}
	}
}
