package agent

// These refuse a start in which the agent would not use the provider that the user has chosen.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent/provider"
	"github.com/cordon/cordon/internal/feature/agent/setup"
)

// checkIgnored refuses a provider's URL in a flag, if the agent would go to another provider all the same.
func (s *providerSource) checkIgnored(result provider.Result) error {
	for _, entry := range s.own.Policy.Entries(policy.EnvSet) {
		isThere := func(p provider.Provider) bool { return p.URL == s.env[entry.Name] }
		isURL := strings.Contains(s.env[entry.Name], "://") && s.agent.Provider.TakesURLFrom(entry.Name)
		if isURL && strings.HasPrefix(entry.Origin, "-") && len(result.Providers) > 0 &&
			!slices.ContainsFunc(result.Providers, isThere) {
			return fmt.Errorf("%s sets %s, but its settings or its login would take it to %s; set the URL in its "+
				"settings, or drop the flag", entry.Origin, entry.Name, result.Providers[0].Sites[0].Pattern())
		}
	}
	return nil
}

// isHidden reports whether the user keeps a file of settings from the agent. It never gets a file of logins.
func (s *providerSource) isHidden(name string) bool {
	for _, kind := range s.agent.Login.Kinds {
		if !kind.Shared && s.onHost(kind.File) == name {
			return false
		}
	}
	return setup.IsHiddenByUser(s.own, name)
}

// checkHidden refuses to start an agent that would choose otherwise without the files that the policy hides.
func (s *providerSource) checkHidden(result provider.Result) error {
	var hidden []string
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		file := s.files[name]
		if len(file.data) == 0 || !s.isHidden(name) {
			continue
		}
		hidden = append(hidden, name)
		if setting := mentioned(file.data, result.Asked); file.content == nil && setting != "" {
			return fmt.Errorf("%s does not parse, and its %s may choose the provider; mend that file, or move it away",
				printable.Line(name), printable.Line(setting))
		}
	}
	if len(hidden) == 0 {
		return nil
	}
	// The agent gets the variables of a hidden file all the same.
	inside := *s
	inside.env = result.Variables
	without, err := inside.chooseWith(func(name string) bool { return !slices.Contains(hidden, name) })
	if err != nil || !reflect.DeepEqual(waysIn(without), waysIn(result)) {
		return fmt.Errorf("%s chooses the provider or its key, but deny_read hides it; "+
			"deny only the other parts of the set-up", printable.Line(strings.Join(hidden, " or ")))
	}
	return nil
}

// mentioned returns the first of some names that a text seems to set, or "".
func mentioned(text []byte, names map[string]bool) string {
	for _, name := range slices.Sorted(maps.Keys(names)) {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(name), `\*`, `\w*`)
		if found, _ := regexp.Match(`\b`+pattern+`["']?\s*[:=.\]{"]`, text); found && name != "" {
			return name
		}
	}
	return ""
}

// waysIn returns where the agent's prompts go, and with which keys.
func waysIn(result provider.Result) (ways []any) {
	for _, p := range result.Providers {
		if !p.IsExtra && (!p.IsOptional || p.HasKey() || p.IsLoginFirst) {
			ways = append(ways, p.URL, p.Keys, p.Command.Argv)
		}
	}
	return ways
}

// members returns the names at the top of a JSON file, in their order.
func (s *providerSource) members(pattern string) (names []string) {
	const largest = 64 << 20
	data, _ := hostfs.ReadFile(s.onHost(pattern), largest)
	if !s.finder.IsSafe(s.onHost(pattern)) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		name, _ := decoder.Token()
		names = append(names, fmt.Sprint(name))
		err = decoder.Decode(new(json.RawMessage))
	}
	return names
}

var position = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^hujson: (line \d+, column \d+)`)
})

// withoutQuote returns a parser's error with only the position, as the rest quotes the file, which has keys.
func withoutQuote(err error) error {
	if err == nil {
		return nil
	}
	if fault, isTOML := errors.AsType[*toml.DecodeError](err); isTOML {
		line, column := fault.Position()
		return fmt.Errorf("it is not valid at line %d, column %d", line, column)
	}
	if found := position().FindStringSubmatch(err.Error()); found != nil {
		return errors.New("it is not valid at " + found[1])
	}
	return errors.New("it is not a valid table of settings")
}
