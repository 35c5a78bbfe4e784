package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/commandrules/precheck"
)

// ErrAdminFile means that the agent does not get Cordon's rules, as the host has a file of its own there.
var ErrAdminFile = errors.New("the administrator's file is in the place of Cordon's")

// denials parses the files that the agent gets, and returns the commands that they deny.
func (l *Launch) denials() (rules []string, err error) {
	for name, text := range l.Config.Launch.Files {
		var settings struct {
			Permissions struct{ Deny []string }
			Permission  struct{ Bash map[string]string }
		}
		if strings.HasSuffix(name, ".json") {
			err = errors.Join(err, json.Unmarshal([]byte(text), &settings))
		}
		maps.DeleteFunc(settings.Permission.Bash, func(_, action string) bool { return action != "deny" })
		for _, rule := range slices.AppendSeq(settings.Permissions.Deny, maps.Keys(settings.Permission.Bash)) {
			rules = append(rules, strings.TrimRight(strings.TrimPrefix(rule, "Bash("), " *)"))
		}
		codexRule := regexp.MustCompile(`pattern=\["(.*)"\], decision="forbidden"`)
		for _, rule := range codexRule.FindAllStringSubmatch(text, -1) {
			rules = append(rules, strings.ReplaceAll(rule[1], `","`, " "))
		}
	}
	slices.Sort(rules)
	return rules, err
}

// CheckDenials checks that the agent's files deny the same commands as Cordon's command rules, no more and no fewer.
func (l *Launch) CheckDenials() error {
	told, err := l.denials()
	if err != nil {
		return err
	}
	if len(told) == 0 && l.lacksFile {
		return ErrAdminFile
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
