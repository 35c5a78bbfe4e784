package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// denyCommands denies the dangerous commands that are not permitted.
func (l *Launch) denyCommands() error {
	denied, err := deniedSets(l.request.Permit)
	l.set(policy.CommandsDeny, denied...)
	return err
}

// deniedSets returns the sets of dangerous commands that are not permitted.
func deniedSets(permitted []string) ([]string, error) {
	if len(permitted) == 0 {
		return []string{paths.Dangerous}, nil
	}
	denied := slices.Clone(policy.CommandSets)
	for _, name := range permitted {
		if name != paths.Dangerous && !slices.Contains(policy.CommandSets, name) {
			return nil, fmt.Errorf("--permit: there is no set %q; use %s, or one of %s",
				name, paths.Dangerous, strings.Join(policy.CommandSets, ", "))
		}
		denied = slices.DeleteFunc(denied, func(set string) bool { return set == name || name == paths.Dangerous })
	}
	return denied, nil
}
