package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// status is one line about the policy, for the agent to show.
func (l *Launch) status() string {
	const mostShown = 8
	list := func(key policy.Key) string {
		var texts []string
		for _, entry := range l.Config.Policy.Entries(key) {
			if !slices.Contains(texts, entry.Text) && !l.isForProvider(entry) {
				texts = append(texts, entry.Text)
			}
		}
		if len(texts) > mostShown {
			return fmt.Sprintf("%s and %d more", strings.Join(texts[:mostShown], " "), len(texts)-mostShown)
		}
		return strings.Join(texts, " ")
	}
	network := strings.TrimSpace("network: provider " + list(policy.Allow))
	if l.Config.Policy.On(policy.Offline) {
		network = "offline"
	} else if l.Config.Policy.HasCooldown() {
		network += " | cooldown: " + l.Config.Policy.Text(policy.Cooldown) + " days"
	}
	return printable.Line("cordon | " + network + " | denied: " + cmp.Or(list(policy.CommandsDeny), "nothing"))
}

// isForProvider reports whether an entry is a host that the profile allows for the provider or its login.
func (l *Launch) isForProvider(entry policy.Entry) bool {
	isProfiles := entry.Origin == paths.AgentOrigin || entry.Origin == policy.OwnProvider
	isOther := strings.HasPrefix(entry.Text, "@") || slices.Contains(l.setup.Hosts, entry.Text)
	return entry.Key == policy.Allow && isProfiles && !isOther
}
