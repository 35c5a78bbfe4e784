package agent

// These give the sandbox the settings from which the agent chooses its provider, with placeholders for the keys.

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/secret"
)

// shown returns a text of the user's settings as the sandbox is to see it.
func (p *chosenProvider) shown(text string) string {
	if rewritten, found := p.rewrites[text]; found {
		return rewritten
	}
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	for _, key := range slices.SortedFunc(maps.Keys(p.secrets), longestFirst) {
		if secret.IsWord(key) {
			text = replaceWord(text, key, p.secrets[key])
		} else {
			text = strings.ReplaceAll(text, key, p.secrets[key])
		}
	}
	return text
}

// replaceWord replaces a word only where it is a whole value: alone, or after "NAME:", "NAME=" or "Bearer".
func replaceWord(text, word, with string) string {
	if !strings.Contains(text, word) {
		return text
	}
	value := regexp.MustCompile(`(?m)((?:^|[:=]|Bearer )[ "']*)` + regexp.QuoteMeta(word) + `(["']?(?:$|\\n|[,}]))`)
	return value.ReplaceAllString(text, "${1}"+strings.ReplaceAll(with, "$", "$$")+"${2}")
}

// shownVariable also hides a secret that is not the provider's, behind a placeholder that opens nothing.
func (p *chosenProvider) shownVariable(name, value string) string {
	shown := p.shown(value)
	isReference := strings.ContainsAny(value, "{$")
	if other := secret.Within(name, value); shown == value && !isReference && !secret.IsFiller(other) {
		return strings.ReplaceAll(value, other, credentials.NewPlaceholder())
	}
	return shown
}

// shownTree takes decoded settings, and the names of the member and of its table.
func (p *chosenProvider) shownTree(value any, table, name string) any {
	switch value := value.(type) {
	case string:
		if slices.Contains([]string{"env", "environment", "headers"}, table) || name == "apiKey" {
			return p.shownVariable(name, value)
		}
		return p.shown(value)
	case []any:
		list := []any{}
		for _, item := range value {
			list = append(list, p.shownTree(item, "", ""))
		}
		return list
	case map[string]any:
		members := map[string]any{}
		for key, member := range value {
			members[key] = p.shownTree(member, name, key)
		}
		return members
	}
	return value
}

// shownJSON takes a variable or an argument, which may be settings in JSON, alone or after --flag=.
func (p *chosenProvider) shownJSON(text string) string {
	start := strings.Index(text, "{")
	if start < 0 || (start > 0 && (text[0] != '-' || text[start-1] != '=')) {
		return text
	}
	content, err := parseSettings("", []byte(text[start:]))
	shown := p.shownTree(map[string]any(content), "", "")
	if err != nil || reflect.DeepEqual(shown, map[string]any(content)) {
		return text
	}
	return text[:start] + asJSON(shown)
}

// showFiles gives the sandbox a copy of each file of settings that is neither in the workspace nor a part of the
// set-up: one that a flag or a variable names, and the administrator's if it holds a secret.
func (s *providerSource) showFiles() error {
	s.args = slices.Clone(s.args)
	for i, arg := range s.args {
		if flag, _, _ := strings.Cut(arg, "="); s.takesSettings(flag) || (i > 0 && s.takesSettings(s.args[i-1])) {
			s.args[i] = s.provider.shownJSON(arg)
		} else {
			s.args[i] = s.provider.shown(arg) // as for --api-key
		}
	}
	for name, file := range s.files {
		if file.content == nil || file.isHostile || file.isInHome {
			continue
		}
		shown := s.provider.shownTree(map[string]any(file.content), "", "")
		isAdministrators := slices.ContainsFunc(s.agent.Provider.Settings, func(pattern string) bool {
			dir, _, _ := strings.Cut(pattern, "*")
			return strings.HasPrefix(name, dir)
		})
		if isAdministrators && reflect.DeepEqual(shown, map[string]any(file.content)) {
			continue
		}
		text, err := encode(name, shown)
		if err != nil {
			return err
		}
		s.extras.Files[name] = text
	}
	return nil
}

func (s *providerSource) takesSettings(flag string) bool {
	return slices.Contains(s.agent.Provider.Settings, "{"+flag+"}")
}
