package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// CommandSets names the built-in sets of command rules.
var CommandSets = []string{
	"@remote-git", "@forge", "@direct-api", "@remote-shell", "@publish", "@cloud", "@containers", "@privilege",
	"@destructive",
}

func parseOutside(_ Base, _, text string) (any, error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		return nil, errors.New("the value is empty; remove it")
	}
	if len(words) > paths.MaxRuleWords || alternatives(text) > maxAlternatives {
		return nil, fmt.Errorf("%.80q is over the limit of %d words or %d {} combinations; split it up",
			text, paths.MaxRuleWords, maxAlternatives)
	}
	return nil, nil
}

// parseCommand refuses text that looks like a rule but could never match a command.
func parseCommand(base Base, _, text string) (any, error) {
	if _, err := parseOutside(base, "", text); err != nil {
		return nil, err
	}
	words := strings.Fields(text)
	first := words[0]
	switch {
	case first[0] == '@':
		return nil, fmt.Errorf("%.80q: a set can only be denied; name each command to allow", text)
	case first == ">" || first == "<":
		words = words[1:]
	case first[0] == '-':
		return nil, fmt.Errorf("%.80q starts with an option; put the program first", text)
	case strings.HasSuffix(first, ",") || strings.Contains(first, ",") && !strings.Contains(first, "{"):
		return nil, fmt.Errorf("%.80q is more than one rule; give each apart", text)
	}
	for _, word := range words {
		if strings.ContainsAny(word, "|&;<>()`\"'$\\") || strings.Count(word, "{") != strings.Count(word, "}") {
			return nil, fmt.Errorf(`%.80q is not a rule; write one program and its words with no shell syntax, `+
				`such as "git push", or ">" for redirections`, text)
		}
	}
	return nil, nil
}

func parseCommandOrSet(base Base, _, text string) (any, error) {
	name := strings.TrimSpace(text)
	if !strings.HasPrefix(name, "@") {
		return parseCommand(base, "", text)
	}
	if name != paths.Dangerous && !slices.Contains(CommandSets, name) {
		return nil, notOneOf(name, append([]string{paths.Dangerous}, CommandSets...))
	}
	return nil, nil
}

// HasCommandRules reports whether any command may be refused.
func (p *Policy) HasCommandRules() bool {
	return len(p.entries[CommandsDeny])+len(p.entries[CommandsAllow]) > 0
}
