package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/commandrules/precheck"
)

// ErrAdminFile means that the agent does not get Cordon's rules, as the host has a file of its own there.
var ErrAdminFile = errors.New("the administrator's file is in the place of Cordon's")

// CheckDenials checks that a built-in agent is told to deny the same commands as Cordon's command rules, no more and no
// fewer.
func (l *Launch) CheckDenials() error {
	if l.agent.Name == "pi" {
		return l.checkPiAsks()
	}
	told, err := l.denials()
	if len(told) == 0 && l.lacksFile {
		return ErrAdminFile
	}
	if err != nil {
		return err
	}
	rules := commandrules.New(precheck.Spec(l.Config))
	for _, words := range rules.Prefixes() {
		if !slices.Contains(told, strings.Join(words, " ")) {
			return fmt.Errorf("it does not deny %s", strings.Join(words, " "))
		}
	}
	for _, rule := range told {
		if rules.Script(rule+" more", l.Config.Workspace).Outcome != commandrules.Denied {
			return fmt.Errorf("it denies %s, and Cordon does not", rule)
		}
	}
	return nil
}

// checkPiAsks stands in for a comparison. pi has no rules of its own, so an extension asks Cordon's about each call.
func (l *Launch) checkPiAsks() error {
	for i, arg := range l.Argv[1:] {
		name, isNamed := strings.CutPrefix(arg, "--extension=")
		isLoaded := isNamed || l.Argv[i] == "--extension" || l.Argv[i] == "-e"
		text := l.shownFile(name)
		if isLoaded && strings.Contains(text, `"tool_call"`) && strings.Contains(text, `"before"`) {
			return nil
		}
	}
	if l.lacksFile {
		return ErrAdminFile
	}
	return errors.New("it loads no extension that asks Cordon before each call")
}

// denials returns the first words of each command that the agent will deny. It looks where the agent looks, and takes
// nothing from the profile, so that a mistake there shows.
func (l *Launch) denials() (commands []string, err error) {
	switch l.agent.Name {
	case "claude":
		commands, err = bashDenials(l.shownFile("/etc/claude-code/managed-settings.d/50-cordon.json"))
	case "codex":
		commands, err = codexDenials(l.shownFile("/etc/codex/rules/cordon.rules"))
	case "copilot":
		commands = between("--deny-tool=shell(", ":*)", l.Argv)
	case "gemini":
		commands, err = geminiDenials(l.shownFile("~/.gemini/settings.json"), l.shownFile)
	case "opencode":
		commands, err = openCodeDenials(l.shownFile("/etc/opencode/opencode.json"))
	case "qwen":
		commands, err = bashDenials(l.shownFile("/etc/qwen-code/settings.json"))
	default:
		err = fmt.Errorf("the rule format of %s is not known", l.agent.Title)
	}
	slices.Sort(commands)
	return commands, err
}

// shownFile returns the text that Cordon has written for the agent at a path, or "".
func (l *Launch) shownFile(name string) string {
	for _, place := range l.Config.Launch.Setup.Places {
		if "~/"+place.Name == name {
			return place.Text
		}
	}
	return l.Config.Launch.Files[name]
}

// between returns the middle of each text that has the given start and end.
func between(start, end string, texts []string) (middles []string) {
	for _, text := range texts {
		rest, hasStart := strings.CutPrefix(text, start)
		middle, hasEnd := strings.CutSuffix(rest, end)
		if hasStart && hasEnd {
			middles = append(middles, middle)
		}
	}
	return middles
}

// bashDenials reads the settings of Claude Code or Qwen Code.
func bashDenials(text string) ([]string, error) {
	var settings struct{ Permissions struct{ Deny []string } }
	err := json.Unmarshal([]byte(text), &settings)
	return between("Bash(", " *)", settings.Permissions.Deny), err
}

func codexDenials(text string) (commands []string, err error) {
	forbidding := regexp.MustCompile(`(?m)^prefix_rule\(pattern=(\[.*\]), decision="forbidden"`)
	for _, rule := range forbidding.FindAllStringSubmatch(text, -1) {
		var words []string
		if err := json.Unmarshal([]byte(rule[1]), &words); err != nil {
			return nil, err
		}
		commands = append(commands, strings.Join(words, " "))
	}
	return commands, nil
}

func openCodeDenials(text string) ([]string, error) {
	var settings struct {
		Permission struct {
			Bash map[string]string `json:"bas?"` // a pattern that matches only that tool
		}
	}
	err := json.Unmarshal([]byte(text), &settings)
	var patterns []string
	for pattern, action := range settings.Permission.Bash {
		if action == "deny" {
			patterns = append(patterns, pattern)
		}
	}
	return between("", " *", patterns), err
}

// geminiDenials reads the policies that the settings name.
func geminiDenials(text string, read func(name string) string) (commands []string, err error) {
	var settings struct{ AdminPolicyPaths []string }
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		return nil, err
	}
	for _, name := range settings.AdminPolicyPaths {
		var policy struct {
			Rule []struct{ ToolName, CommandPrefix, Decision string }
		}
		if err := toml.Unmarshal([]byte(read(name)), &policy); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, rule := range policy.Rule {
			if rule.ToolName == "run_shell_command" && rule.Decision == "deny" {
				commands = append(commands, rule.CommandPrefix)
			}
		}
	}
	return commands, nil
}
