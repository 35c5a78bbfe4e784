package layout

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// sshHosts is what ssh's config files say of the real names of hosts. It passes over Match blocks, but for "Match all".
type sshHosts struct {
	home      string
	isHostile func(string) bool
	files     int
	names     []sshHostName
}

// sshHostName is one HostName line, with the patterns of each Host line that it stands under.
type sshHostName struct {
	under [][]string
	name  string
}

func readSSHHosts(c *config.Config) *sshHosts {
	s := &sshHosts{home: c.Host.Home, isHostile: c.HostileTest()}
	if s.home != "" {
		s.read(s.home+"/.ssh/config", s.home+"/.ssh", nil)
	}
	s.read(systemSSHConfigs[0], "/etc/ssh", nil)
	return s
}

// read adds a file, which is included under the Host lines of outer. base is where a relative include starts.
func (s *sshHosts) read(file, base string, outer [][]string) {
	place := hostfs.Resolve(file)
	isHostileLink := func(link hostfs.Link) bool { return s.isHostile(link.Path) }
	s.files++
	if !place.Exists || s.files > maxSSHFiles || s.isHostile(place.Path) ||
		slices.ContainsFunc(place.Links, isHostileLink) {
		return
	}
	data, _ := hostfs.ReadFile(place.Path, maxSSHConfig)
	s.add(string(data), base, outer)
}

func (s *sshHosts) add(text, base string, outer [][]string) {
	under := outer
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		end := strings.IndexAny(line, " \t=")
		if end < 0 {
			continue
		}
		keyword := strings.ToLower(line[:end])
		words := sshWords(strings.TrimPrefix(strings.TrimSpace(line[end:]), "="))
		switch {
		case keyword == "host":
			under = append(slices.Clip(outer), words)
		case keyword == "match" && slices.Equal(words, []string{"all"}):
			under = outer
		case keyword == "match":
			under = append(slices.Clip(outer), nil)
		case keyword == "hostname" && len(words) > 0:
			s.names = append(s.names, sshHostName{under, words[0]})
		case keyword == "include":
			s.include(words, base, under)
		}
	}
}

func (s *sshHosts) include(patterns []string, base string, under [][]string) {
	for _, pattern := range patterns {
		if rest, isInHome := strings.CutPrefix(pattern, "~/"); isInHome {
			pattern = s.home + "/" + rest
		} else if !path.IsAbs(pattern) {
			pattern = base + "/" + pattern
		}
		files := expandInclude(pattern)
		slices.Sort(files)
		for _, file := range files {
			s.read(file, base, under)
		}
	}
}

// resolve returns the name that ssh connects to. The first line that applies wins.
func (s *sshHosts) resolve(alias string) string {
	for _, line := range s.names {
		if !slices.ContainsFunc(line.under, func(patterns []string) bool { return !matchesSSHHost(patterns, alias) }) {
			return strings.ReplaceAll(line.name, "%h", alias)
		}
	}
	return alias
}

// aliases returns the names that Host lines spell out.
func (s *sshHosts) aliases() (names []string) {
	for _, line := range s.names {
		for _, pattern := range slices.Concat(line.under...) {
			if !strings.ContainsAny(pattern, "*?!") {
				names = append(names, pattern)
			}
		}
	}
	return names
}

func matchesSSHHost(patterns []string, name string) (isMatch bool) {
	for _, pattern := range patterns {
		pattern, isNegated := strings.CutPrefix(pattern, "!")
		matches, _ := path.Match(strings.NewReplacer("[", `\[`, `\`, `\\`).Replace(pattern), name)
		if matches && isNegated {
			return false
		}
		isMatch = isMatch || matches
	}
	return isMatch
}
