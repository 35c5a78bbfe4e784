package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/test/compat"
)

// everyVerb returns the verbs that people run, and the hidden verb that installed scripts run.
func everyVerb() []*cobra.Command {
	root := &cobra.Command{Use: "cordon"}
	root.AddCommand(verbs("")...)
	root.AddCommand(verbs(wrap.Verb)...)
	return slices.DeleteFunc(withDescendants(root)[1:], func(verb *cobra.Command) bool {
		return verb.Hidden && verb.Name() != wrap.Verb
	})
}

func TestPromisedCommands(t *testing.T) {
	var facts []string
	add := func(format string, args ...any) { facts = append(facts, fmt.Sprintf(format, args...)) }
	for _, verb := range everyVerb() {
		name := verb.CommandPath()
		var required []string
		for _, alias := range verb.Aliases {
			add("%s: is also %s", name, alias)
		}
		verb.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Hidden {
				return
			}
			takes := map[string]string{"func": "a value", "string": "a value", "stringArray": "values",
				"bool": "nothing", "boolfunc": "nothing"}[flag.Value.Type()]
			if takes == "" {
				takes = "one " + flag.Value.Type()
			}
			if preset := strings.Trim(flag.DefValue, "[]"); preset != "" && preset != "false" {
				takes += ", by default " + preset
			}
			if _, isRequired := flag.Annotations[cobra.BashCompOneRequiredFlag]; isRequired {
				required = append(required, "--"+flag.Name)
			}
			add("%s --%s: takes %s", name, flag.Name, takes)
			if flag.Shorthand != "" {
				add("%s --%s: is also -%s", name, flag.Name, flag.Shorthand)
			}
		})
		// A new required flag breaks users, so all share one line, which would then change.
		add("%s", strings.Join(append([]string{name}, required...), " "))
	}
	for _, flag := range settings.Flags {
		add("--%s: sets %s", flag.Name, flag.Key)
	}
	compat.Check(t, "commands", facts)
}
