package layout

import (
	"os"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Inside a user namespace, root's files belong to nobody. ssh exits if a file that its config includes belongs to
// neither root nor the user. So each such file is covered with a copy, which is the user's.

// systemSSHConfigs are tried in order. openSUSE keeps its default in /usr.
var systemSSHConfigs = []string{"/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config"}

const (
	maxSSHConfig = 1 << 20
	// maxSSHFiles bounds the mounts, and the entries of a folder that are matched.
	maxSSHFiles = 1000
)

// sshConfigs follows the includes of one of ssh's config files.
type sshConfigs struct {
	*planner
	// base is where a relative include starts.
	base string
	// isUsers is set for the user's config, which may only lead to what the sandbox shows anyway.
	isUsers bool
	seen    map[string]bool
}

func (p *planner) addSSHConfigs() error {
	if p.shape.Image || p.shape.Unmounted || os.Geteuid() == 0 {
		return nil // root's files are still root's
	}
	system := sshConfigs{planner: p, base: "/etc/ssh", seen: map[string]bool{}}
	for _, name := range systemSSHConfigs {
		if data, err := hostfs.ReadFile(name, maxSSHConfig); err == nil {
			system.followIncludes(string(data)) // ssh does not check who owns this file itself
			break
		}
	}
	users := sshConfigs{planner: p, base: p.Host.Home + "/.ssh", isUsers: true, seen: map[string]bool{}}
	own := users.base + "/config"
	if p.Host.Home != "" && (p.isVisible(own) || p.links[own] != "" || p.links[users.base] != "") {
		users.add(own)
	}
	return nil
}

func (s *sshConfigs) followIncludes(text string) {
	for _, pattern := range sshIncludes(text) {
		if rest, isInHome := strings.CutPrefix(pattern, "~/"); isInHome && s.isUsers {
			pattern = s.Host.Home + "/" + rest
		} else if !path.IsAbs(pattern) {
			pattern = s.base + "/" + pattern
		}
		for _, name := range expandInclude(pattern) {
			s.add(name)
		}
	}
}

// add covers a file if it is root's, and goes on to those that it includes.
func (s *sshConfigs) add(name string) {
	place := s.fs.Resolve(name)
	_, isHidden := covering(s.hidden, place.Path)
	isHostile := s.isHostile(place.Path) || s.plantedLink(place, nil) != ""
	if !place.Exists || !place.Mode.IsRegular() || isHidden || isHostile || !isGrantable(place) {
		return
	}
	owner, _ := hostfs.Owner(place.Path)
	// ssh refuses a file that others can write, outside too.
	isRoots := owner == 0 && place.Mode&0o022 == 0
	isPublic := isRoots && place.Mode&0o004 != 0
	if !s.isVisible(place.Path) && (s.isUsers || !isPublic) {
		return
	}
	if s.seen[place.Path] || len(s.seen) >= maxSSHFiles {
		return
	}
	s.seen[place.Path] = true
	data, err := hostfs.ReadFile(place.Path, maxSSHConfig)
	if err != nil {
		return
	}
	if isRoots {
		s.addStandIn(name, string(data))
	}
	if isRoots || s.isUsers {
		s.followIncludes(string(data))
	}
}

// sshIncludes returns the patterns of the Include lines in an ssh_config(5), under whichever Host or Match they are.
func sshIncludes(text string) (patterns []string) {
	const keyword = "include"
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if len(line) <= len(keyword) || !strings.EqualFold(line[:len(keyword)], keyword) {
			continue
		}
		rest := line[len(keyword):]
		if strings.ContainsAny(rest[:1], " \t=") {
			patterns = append(patterns, sshWords(strings.TrimPrefix(strings.TrimSpace(rest), "="))...)
		}
	}
	return patterns
}

// sshWords splits a setting's value as ssh does.
func sshWords(value string) (words []string) {
	var word []byte
	var quote byte
	value += " "
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\' && i+2 < len(value) && strings.ContainsAny(value[i+1:i+2], `\"' `):
			i++
			word = append(word, value[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quote = c
		case c == '#' && word == nil:
			return words
		case c != ' ' && c != '\t':
			word = append(word, c)
		case word != nil:
			words = append(words, string(word))
			word = nil
		}
	}
	return words
}

// sshTokens matches what ssh replaces for each connection, such as %h and ${NAME}.
var sshTokens = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%.|\$\{[^}]*\}`) })

// expandInclude returns the paths that an absolute pattern may name. A token can stand for any part of a name.
func expandInclude(pattern string) []string {
	if strings.ContainsAny(pattern, "%$") {
		pattern = sshTokens().ReplaceAllString(pattern, "*")
	}
	names := []string{""}
	for part := range strings.SplitSeq(pattern[1:], "/") {
		var next []string
		for _, dir := range names {
			next = append(next, matchesIn(dir, part)...)
		}
		names = next[:min(len(next), maxSSHFiles)]
	}
	return names
}

// matchesIn takes one element of a glob(7) pattern.
func matchesIn(dir, part string) (names []string) {
	if !strings.ContainsAny(part, `*?[\`) {
		return []string{dir + "/" + part}
	}
	part = strings.ReplaceAll(part, "[!", "[^")
	entries, _, _ := hostfs.List(dir+"/", maxSSHFiles)
	for _, entry := range entries {
		isMatch, _ := path.Match(part, entry.Name())
		if isMatch && (entry.Name()[0] != '.' || part[0] == '.') {
			names = append(names, dir+"/"+entry.Name())
		}
	}
	return names
}
