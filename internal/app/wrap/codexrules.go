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

// codexRuleFiles returns the user's rule files, and whether any of them may forbid a call or ask about one.
func (in *Install) codexRuleFiles(workspace string) (names []string, isStrict bool) {
	for _, dir := range []string{"/etc/codex", in.home(), path.Join(workspace, ".codex")} {
		entries, _, _ := hostfs.List(path.Join(dir, "rules"), 0)
		for _, entry := range entries {
			name := path.Join(dir, "rules", entry.Name())
			if path.Ext(name) != ".rules" || name == path.Join(in.home(), codexRules) {
				continue
			}
			names = append(names, name)
			text, _, _ := readSettings(name)
			isStrict = isStrict || strings.Contains(text, "forbidden") || strings.Contains(text, "prompt")
		}
	}
	return names, isStrict
}

// isForcedRemoval recognises `rm -f`, which Codex asks about even if no rule says so.
func isForcedRemoval(argv []string) bool {
	return len(argv) > 0 && path.Base(argv[0]) == "rm" && slices.ContainsFunc(argv, func(arg string) bool {
		isShort := strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--")
		return arg == "--force" || (isShort && strings.Contains(arg, "f"))
	})
}

// codexRole applies the user's own rules for Codex, and returns the script that the call is to go through. Codex
// cannot apply them itself, as it will see only the rewritten command.
func (in *Install) codexRole(c *config.Config, script string, mayAsk bool) (role script, err error) {
	const mostParts = 200
	asksFirst := readTOML(path.Join(in.home(), "config.toml")).Approval == "untrusted"
	files, isStrict := in.codexRuleFiles(c.Workspace)
	whole, parts := commandrules.Simple(script)
	if whole != nil {
		parts = [][]string{whole}
	}
	slices.SortFunc(parts, slices.Compare)
	parts = slices.CompactFunc(parts, slices.Equal)
	role = callScript
	if len(parts) > mostParts && len(files) > 0 && (isStrict || asksFirst) {
		return "", fmt.Errorf("the call has over %d commands, "+
			"which is too many to check against the user's rules; split it", mostParts)
	}
	if asksFirst && len(parts) == 0 {
		return askScript, nil
	}
	for _, argv := range parts {
		needsRule := asksFirst || (mayAsk && isForcedRemoval(argv))
		decision := ""
		if len(files) > 0 && (isStrict || needsRule) {
			if decision, err = in.codexDecision(c, files, argv); err != nil {
				return "", err
			}
		}
		if decision == "forbidden" {
			shown := printable.Short(strings.Join(argv, " "), 200)
			return "", fmt.Errorf("the user's own rules for Codex forbid %s", shown)
		}
		if decision == "prompt" || (needsRule && decision != "allow") {
			role = askScript
		}
	}
	return role, nil
}

// codexDecision has Codex judge one command by the rule files.
func (in *Install) codexDecision(c *config.Config, files, argv []string) (string, error) {
	program, err := in.codexProgram(c)
	if err != nil {
		return "", fmt.Errorf("cannot have Codex check its own rules: %w", err)
	}
	args := []string{"execpolicy", "check"}
	for _, name := range files {
		args = append(args, "--rules", name)
	}
	//nolint:forbidigo // agent.Find passes over any program that a sandbox could have written
	check := exec.Command(program, slices.Concat(args, []string{"--"}, argv)...)
	check.Dir = "/"
	var verdict struct{ Decision string }
	if output, err := check.Output(); err != nil || json.Unmarshal(output, &verdict) != nil {
		return "", fmt.Errorf("cannot have Codex check its own rules; try `codex %s -- true`", strings.Join(args, " "))
	}
	return verdict.Decision, nil
}
