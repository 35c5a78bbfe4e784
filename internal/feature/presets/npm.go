package presets

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
)

// secretMark stands in for a variable that may be a secret.
const secretMark = "cordon-withheld"

// parseNpmrc returns the default registry, the registry of each scope, and the paths of the global config and roots.
func parseNpmrc(text, origin string) settings {
	found := settings{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		if key = unquote(key); strings.HasPrefix(key, "[") {
			break // npm ignores sections
		}
		if value = strings.TrimSpace(value); unquote(value) == value {
			value = unquote(value[:strings.IndexAny(value+";", ";#")])
		}
		isScope := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") &&
			!strings.ContainsAny(key, " \t;#")
		if key == "registry" || key == "globalconfig" || key == "cafile" || isScope {
			found[key] = setting{unquote(value), origin}
		}
	}
	return found
}

func (s *search) readNpmrc(name string) settings {
	found := parseNpmrc(s.read(name), name)
	for key, given := range found {
		found[key] = setting{s.expandURL(given.value), name}
	}
	return found
}

// expandURL fills in the variables before a URL's path. It withholds those in the path, where some registries take a
// token.
func (s *search) expandURL(text string) string {
	start := 0
	if scheme, _, found := strings.Cut(text, "://"); found {
		start = len(scheme + "://")
	}
	path := start + strings.IndexByte(text[start:]+"/", '/')
	return os.Expand(text[:path], s.expandNpm) + os.Expand(text[path:], func(string) string { return secretMark })
}

func (s *search) expandNpm(name string) string {
	isPart := func(word string) bool { return strings.Contains(strings.ToUpper(name), word) }
	if slices.ContainsFunc([]string{"TOKEN", "KEY", "SECRET", "PASS", "AUTH", "CRED"}, isPart) {
		return secretMark
	}
	return s.variable(strings.TrimSuffix(name, "?")).value
}

// npmVariable returns a setting from the environment. It returns nothing under npx or npm run, which export a
// project's settings as if they were the user's.
func (s *search) npmVariable(key string) setting {
	if s.variable("npm_config_local_prefix", "npm_execpath").value != "" {
		return setting{}
	}
	return s.variable("npm_config_"+key, "NPM_CONFIG_"+strings.ToUpper(key))
}

func (s *search) npm() {
	found := s.readNpmrc(cmp.Or(s.npmVariable("userconfig").value, s.PathVariable("", ".npmrc")))
	fromEnv := s.npmVariable("registry")
	registry := cmp.Or(fromEnv, found["registry"])
	if registry.value == "" {
		global := s.askNpm(cmp.Or(s.npmVariable("globalconfig").value, found["globalconfig"].value))
		maps.Copy(global, found)
		found = global
		registry = global["registry"]
	}
	address := s.addURL(registry)
	exported := s.variable("npm_config_registry").value
	if fromEnv.value == "" && exported != "" && !isSameServer(exported, address) {
		s.warn("$npm_config_registry is ignored under npm, which may have taken it from the project; " +
			"name its host instead")
	}
	if registry.origin == builtIn || strings.Contains(address, ".npmjs.") {
		s.addDefaults("registry.yarnpkg.com") // Yarn's name for npm's own, which its lock files hold
	}
	if registry.origin != builtIn {
		s.setEnv(address, "COREPACK_NPM_REGISTRY")
		// A variable is the one setting that every client reads, but it would overrule the project's.
		if _, isSet := parseNpmrc(s.readProject(".npmrc"), "")["registry"]; !isSet || fromEnv.value != "" {
			s.setEnv(address, "npm_config_registry")
		}
		if !strings.Contains(s.readProject(".yarnrc.yml"), "npmRegistryServer") {
			s.setEnv(address, "YARN_NPM_REGISTRY_SERVER")
		}
	}
	s.maskLogins("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc")
	var scopes strings.Builder
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if key[0] != '@' {
			continue
		}
		if address := s.addURL(found[key]); address != "" {
			scopes.WriteString(key + "=" + address + "\n")
		}
	}
	if scopes.Len() > 0 {
		s.Files[sandboxDir+"npmrc"] = scopes.String()
		s.Env["npm_config_globalconfig"] = sandboxDir + "npmrc"
	}
}

// askNpm returns npm's global and built-in settings. Only npm itself knows where its global file is.
func (s *search) askNpm(globalFile string) settings {
	ask := func(words ...string) string {
		return strings.TrimSpace(s.ask(append([]string{"npm", "config", "get"}, words...),
			"npm_config_userconfig=/dev/null", "npm_config_cache=/dev/null",
			"npm_config_logs_max=0", "npm_config_update_notifier=false"))
	}
	if prefix := s.npmVariable("prefix").value; globalFile == "" && prefix != "" {
		globalFile = prefix + "/etc/npmrc"
	} else if globalFile == "" {
		globalFile = ask("globalconfig")
	}
	found := s.readNpmrc(globalFile)
	if found["registry"].value == "" {
		found["registry"] = setting{ask("registry", "--globalconfig=/dev/null/none"), builtIn}
	}
	return found
}
