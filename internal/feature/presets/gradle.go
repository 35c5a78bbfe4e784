package presets

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/secret"
)

func (s *search) gradle() {
	s.addDefaults(mavenCentral...)
	s.addDefaults("plugins.gradle.org", "plugins-artifacts.gradle.org", "dl.google.com", "maven.google.com")
	// The wrapper asks the first, which redirects it to a release on GitHub.
	s.addDefaults("services.gradle.org", "downloads.gradle.org", "github.com", "release-assets.githubusercontent.com")
	home := s.PathVariable("GRADLE_USER_HOME", ".gradle")
	if home == "" {
		return
	}
	s.addGradleProperties(home + "/gradle.properties")
	scripts := []string{home + "/init.gradle", home + "/init.gradle.kts"}
	const mostScripts = 100
	entries, _, _ := hostfs.List(home+"/init.d", mostScripts)
	for _, entry := range entries {
		if strings.HasSuffix(strings.TrimSuffix(entry.Name(), ".kts"), ".gradle") {
			scripts = append(scripts, home+"/init.d/"+entry.Name())
		}
	}
	slices.Sort(scripts[2:])
	for _, name := range scripts {
		s.addInitScript(name, strings.TrimPrefix(name, home))
	}
}

// addGradleProperties passes the properties that name a repository, which build scripts then look up, and those of
// Gradle's own that name no path, proxy or secret.
func (s *search) addGradleProperties(name string) {
	var inside strings.Builder
	for _, property := range parseProperties(s.read(name)) {
		key, value := property.key, property.value
		isPart := func(word string) bool { return strings.Contains(strings.ToLower(key), word) }
		namesRepository := slices.ContainsFunc([]string{"repo", "mirror", "maven", "nexus", "artifactory"}, isPart)
		isOwn := strings.HasPrefix(key, "org.gradle.") && !strings.HasPrefix(key, "org.gradle.project.")
		switch {
		case strings.ContainsAny(key, "=: \t\f\\"):
			continue
		case namesRepository && isWebAddress(value):
			value = s.addURL(setting{value, name})
		case !isOwn, strings.ContainsAny(value, `/\`), strings.Contains(value, "proxy"),
			mentionsSecret(key + " " + value):
			continue
		}
		if value != "" {
			inside.WriteString(key + "=" + value + "\n")
		}
	}
	if inside.Len() > 0 {
		s.Preset.Home[".gradle/gradle.properties"] = inside.String()
	}
}

// addInitScript allows the repositories that a script spells out. A script is a program, from which no login can be
// taken out, so it is copied only if it mentions none.
func (s *search) addInitScript(name, inGradleHome string) {
	text := s.read(name)
	namesRepository := strings.Contains(text, "repositories") || strings.Contains(text, "Repositor")
	if !namesRepository {
		return
	}
	for _, literal := range stringLiterals(text) {
		if isWebAddress(literal) {
			s.addURL(setting{strings.ReplaceAll(literal, "$", secretMark), name})
		}
	}
	if mentionsSecret(text) {
		s.warn("%s is left out, as it may hold a login; put your mirrors in a script without one", name)
		return
	}
	s.Preset.Home[".gradle"+inGradleHome] = text
}

func isWebAddress(text string) bool {
	return strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://")
}

// mentionsSecret reports whether text has a word for a secret, a token, or a URL with a login or a query.
func mentionsSecret(text string) bool {
	lower := strings.ToLower(text)
	isPart := func(word string) bool { return strings.Contains(lower, word) }
	hasLogin := func(word string) bool {
		_, rest, isURL := strings.Cut(word, "://")
		return isURL && strings.ContainsAny(rest, "@?")
	}
	words := []string{"credential", "pass", "pwd", "token", "secret", "key", "auth", "bearer", "login"}
	return slices.ContainsFunc(words, isPart) || slices.ContainsFunc(strings.Fields(text), hasLogin) ||
		len(secret.Leaks(text)) > 0
}

// stringLiterals returns the strings in Groovy or Kotlin source that are on one line, and not in a comment.
func stringLiterals(source string) (literals []string) {
	for source != "" {
		switch quote := source[:1]; {
		case strings.HasPrefix(source, "//"):
			_, source, _ = strings.Cut(source, "\n")
		case strings.HasPrefix(source, "/*"):
			_, source, _ = strings.Cut(source[2:], "*/")
		case quote == `"` || quote == "'":
			end := 1
			for end < len(source) && source[end] != quote[0] && source[end] != '\n' {
				if source[end] == '\\' {
					end++
				}
				end++
			}
			if end < len(source) && source[end] == quote[0] {
				literals = append(literals, source[1:end])
			}
			source = source[min(end+1, len(source)):]
		default:
			source = source[1:]
		}
	}
	return literals
}

type property struct{ key, value string }

// parseProperties reads a file in the format of java.util.Properties. It takes a backslash only as an escape for the
// next character, which is all that a URL needs.
func parseProperties(text string) (properties []property) {
	logical := ""
	for line := range strings.Lines(text + "\n\n") {
		line = strings.TrimLeft(strings.TrimSuffix(line, "\n"), " \t\f")
		if logical == "" && (line == "" || line[0] == '#' || line[0] == '!') {
			continue
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			logical += line[:len(line)-1]
			continue
		}
		key, rest := cutUnescaped(logical+line, "=: \t\f")
		rest = strings.TrimLeft(rest, " \t\f")
		if strings.HasPrefix(rest, "=") || strings.HasPrefix(rest, ":") {
			rest = rest[1:]
		}
		value, _ := cutUnescaped(strings.TrimSpace(rest), "")
		properties = append(properties, property{key, value})
		logical = ""
	}
	return properties
}

// cutUnescaped returns the text up to the first of the separators that has no backslash, without its backslashes.
func cutUnescaped(text, separators string) (plain, rest string) {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if strings.IndexByte(separators, text[i]) >= 0 {
			return out.String(), text[i:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		out.WriteByte(text[i])
	}
	return out.String(), ""
}
