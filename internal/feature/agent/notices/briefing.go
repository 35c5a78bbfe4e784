package notices

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Briefing tells a model that it is in a sandbox, and what it may reach there.
func Briefing(p *policy.Policy) string {
	lines := []string{
		"You are running in a Cordon sandbox, and so is every tool, command and server that you start.",
		"- Files: you can write in the project, $TMPDIR and a private home" +
			also(", and in ", granted(p, policy.Write)) + ". The user's other files and secrets are not here" +
			also(", except for ", granted(p, policy.Read)) + ".",
		"- A write to a file that tools on the host would run, such as a git hook or an agent's settings, " +
			"is held until the user reviews it. The instructions, skills and settings in your home are read-only; " +
			"the user changes them outside.",
		"- Network: " + network(p) + ".",
		"- Keys in variables and .env files are placeholders." +
			also(" These credentials work as they are, at their own hosts: ", granted(p, policy.UseCredentials), "."),
	}
	if denied := texts(p.Entries(policy.CommandsDeny)); len(denied) > 0 {
		lines = append(lines, "- Denied commands"+also(": ", explainSets(denied))+", and their like.")
	}
	if p.Permits(paths.PullRequest) && !p.On(policy.Offline) {
		lines = append(lines, "- As an exception, git push and gh work with the project's own remotes: you may read, "+
			"push a new branch, add commits to it, and open, edit or comment on a pull request. "+
			"Force-pushes, deletions, tags, merges, and pushes to any other branch are refused.")
	}
	if allowed := texts(p.Entries(policy.CommandsAllow)); len(allowed) > 0 {
		lines = append(lines, "- Only these commands may run"+also(": ", allowed)+".")
	}
	if !p.On(policy.TmpExec) {
		lines = append(lines, "- Programs in /tmp cannot be executed; use $TMPDIR.")
	}
	lines = append(lines, "Cordon tells you when it blocks something, and how the user can allow it. "+
		"You cannot lift a block from here, so do not work around one: go on with what you can, and tell the user.")
	return strings.Join(lines, "\n")
}

func network(p *policy.Policy) string {
	if p.On(policy.Offline) {
		return "none"
	}
	text := "only your model's provider" + also(", ", granted(p, policy.Allow)) +
		also(", and the host's localhost on port ", granted(p, policy.HostPorts)) +
		also("; never ", texts(p.Entries(policy.Deny)))
	if strings.Contains(text, "@") {
		text += " (a name with @ stands for the hosts of that service)"
	}
	if p.HasCooldown() {
		text += ". Package releases younger than " + p.Text(policy.Cooldown) + " days are hidden"
	}
	return text
}

// explainSets gives examples for the names of sets, which mean nothing to a model.
func explainSets(rules []string) (explained []string) {
	examples := map[string]string{
		"@remote-git": "git push", "@forge": "gh", "@direct-api": "curl to a model's or a forge's API",
		"@remote-shell": "ssh", "@publish": "npm publish", "@cloud": "aws", "@containers": "docker",
		"@privilege": "sudo", "@destructive": "rm outside the project",
	}
	for _, rule := range rules {
		if rule == paths.Dangerous {
			explained = append(explained, explainSets(policy.CommandSets)...)
		} else if example := examples[rule]; example != "" {
			explained = append(explained, example)
		} else {
			explained = append(explained, rule)
		}
	}
	return explained
}

// granted leaves out the paths that only let the agent's own program run.
func granted(p *policy.Policy, key policy.Key) []string {
	isOwn := func(entry policy.Entry) bool { return key == policy.Read && entry.Origin == paths.AgentOrigin }
	return texts(slices.DeleteFunc(slices.Clone(p.Granted(key)), isOwn))
}

// texts quotes each entry that is not plain, as a repository's config may have chosen it.
func texts(entries []policy.Entry) (all []string) {
	for _, entry := range entries {
		if text := quoted(entry.Text); !slices.Contains(all, text) {
			all = append(all, text)
		}
	}
	return all
}

// also lists names between two texts, or returns "" if there are none.
func also(before string, names []string, after ...string) string {
	const mostShown = 30
	if len(names) == 0 {
		return ""
	}
	text := strings.Join(names[:min(len(names), mostShown)], ", ")
	if more := len(names) - mostShown; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return before + text + cmp.Or(after...)
}
