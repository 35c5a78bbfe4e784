package wrap

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

// codexRuleFiles returns the user's, and whether any of them holds a call back.
func (in *Install) codexRuleFiles(workspace string) (names []string, isStrict bool) {
	for _, dir := range []string{"/etc/codex", in.home(), path.Join(workspace, ".codex")} {
		entries, _, _ := hostfs.List(path.Join(dir, "rules"), 0)
		for _, entry := range entries {
			if name := path.Join(dir, "rules", entry.Name()); path.Ext(name) == ".rules" && name != path.Join(in.home(), codexRules) {
				text, _, _ := readSettings(name)
				names, isStrict = append(names, name), isStrict || strings.Contains(text, "forbidden") || strings.Contains(text, "prompt")
			}
		}
	}
	return names, isStrict
}

// isForcedRemoval is what Codex asks about with no rule to say so.
func isForcedRemoval(argv []string) bool {
	return len(argv) > 0 && path.Base(argv[0]) == "rm" && slices.ContainsFunc(argv, func(arg string) bool {
		return arg == "--force" || (strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "f"))
	})
}

// codexRole applies the user's own rules, which will see only the rewritten command.
func (in *Install) codexRole(c *config.Config, script string, mayAsk bool) (role script, err error) {
	const mostParts = 200
	asksFirst := readTOML(path.Join(in.home(), "config.toml")).Approval == "untrusted"
	files, isStrict := in.codexRuleFiles(c.Workspace)
	whole, parts := commandrules.Simple(script)
	if whole != nil {
		parts = [][]string{whole}
	}
	slices.SortFunc(parts, slices.Compare)
	if parts, role = slices.CompactFunc(parts, slices.Equal), callScript; len(parts) > mostParts && len(files) > 0 && (isStrict || asksFirst) {
		return "", fmt.Errorf("the call has over %d commands, which is too many to check against the user's rules; split it", mostParts)
	} else if asksFirst && len(parts) == 0 {
		return askScript, nil
	}
	for _, argv := range parts {
		needsRule, decision := asksFirst || (mayAsk && isForcedRemoval(argv)), ""
		if len(files) > 0 && (isStrict || needsRule) {
			if decision, err = in.codexDecision(c, files, argv); err != nil {
				return "", err
			}
		}
		if decision == "forbidden" {
			return "", fmt.Errorf("the user's own rules for Codex forbid %s", printable.Short(strings.Join(argv, " "), 200))
		} else if decision == "prompt" || (needsRule && decision != "allow") {
			role = askScript
		}
	}
	return role, nil
}

func (in *Install) codexDecision(c *config.Config, files, argv []string) (string, error) {
	program, err := in.codexProgram(c)
	if err != nil {
		return "", fmt.Errorf("cannot have Codex check its own rules: %w", err)
	}
	args := []string{"execpolicy", "check"}
	for _, name := range files {
		args = append(args, "--rules", name)
	}
	check := exec.Command(program, slices.Concat(args, []string{"--"}, argv)...)
	check.Dir = "/"
	var verdict struct{ Decision string }
	if output, err := check.Output(); err != nil || json.Unmarshal(output, &verdict) != nil {
		return "", fmt.Errorf("cannot have Codex check its own rules; try `codex %s -- true`", strings.Join(args, " "))
	}
	return verdict.Decision, nil
}
