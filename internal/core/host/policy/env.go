package policy

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

func parseEnvName(_ Base, _, text string) (any, error) {
	if text == "" || strings.ContainsAny(text, "=*$ \t\r\n") {
		return nil, fmt.Errorf("%q is not a variable's name; write one plain name, such as CI", text)
	}
	return nil, nil
}

func parseEnvValue(base Base, name, _ string) (any, error) { return parseEnvName(base, "", name) }

// ParseEnv reads the NAME=VALUE pairs that a caller adds to one command.
func ParseEnv(pairs []string) (map[string]string, error) {
	env := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("the variable %q is not NAME=VALUE", name)
		}
		if paths.IsLoaderVariable(name) {
			return nil, fmt.Errorf("%s makes programs load other code, so only a policy may set it, with env.set", name)
		}
		env[name] = value
	}
	return env, nil
}
