package wrap

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

func compactJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSpace(text.String())
}

// codexHash is the hash of Cordon's hook. Codex silently skips a hook whose hash its config does not have.
func (in *Install) codexHash() string {
	hook := object{"async": false, "command": in.hookCommand(), "timeout": 600, "type": "command"}
	entry := object{"event_name": "pre_tool_use", "hooks": []any{hook}, "matcher": "Bash"}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(compactJSON(entry))))
}

// codexKeys returns Codex's names for the hook at an index: by its file's path as written, and with links resolved.
func codexKeys(home string, index int) (keys []string) {
	for _, dir := range slices.Compact([]string{home, hostfs.Resolve(home).Path}) {
		keys = append(keys, path.Join(dir, "hooks.json")+":pre_tool_use:"+strconv.Itoa(index)+":0")
	}
	return keys
}

func (in *Install) codexEdits(home string) []edit {
	index := 0
	hooks := editJSON(path.Join(home, "hooks.json"), func(d *document) error {
		err := in.addHook(d, "PreToolUse", "Bash")
		index = in.hookIndex(d, "Bash")
		return err
	}, func(d, earlier *document) { removeHook(d, earlier, "PreToolUse") })
	trust := edit{
		name:   path.Join(home, "config.toml"),
		apply:  func(text string) (string, error) { return in.withTrust(text, codexKeys(home, index)) },
		revert: func(text, _ string) (string, error) { return in.withoutTrust(text, home), nil },
	}
	// Codex's own sandbox would keep the call from reaching Cordon's, so it has to be lifted for this one script.
	rules := edit{name: path.Join(home, codexRules), apply: func(string) (string, error) {
		const text = "# Written by `cordon install codex`.\n" +
			"prefix_rule(pattern=[%s], decision=\"allow\")\n" +
			"prefix_rule(pattern=[%s], decision=\"prompt\")\n"
		return fmt.Sprintf(text, compactJSON(in.script(callScript)), compactJSON(in.script(askScript))), nil
	}}
	return []edit{hooks, trust, rules}
}

const codexRules = "rules/cordon.rules"

// withTrust adds the hash of Cordon's hook to the text of config.toml, under each of the hook's keys.
func (in *Install) withTrust(text string, keys []string) (string, error) {
	if _, err := parseTOML(text); err != nil {
		return "", err
	}
	for _, key := range keys {
		header := "[hooks.state." + compactJSON(key) + "]"
		text = dropHookStates(text, header)
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += "\n" + header + "\ntrusted_hash = \"" + in.codexHash() + "\"\n"
	}
	if _, err := parseTOML(text); err != nil {
		return "", fmt.Errorf("its hooks.state must be written as [hooks.state.NAME] tables (%w)", err)
	}
	return text, nil
}

// withoutTrust takes Cordon's hook out of config.toml. Codex trusts a hook by its place in the list, so the keys of
// the hooks after Cordon's move up by one.
func (in *Install) withoutTrust(text, home string) string {
	text = dropHookStates(text, in.codexHash())
	groups, _ := readDocument(path.Join(home, "hooks.json")).get("hooks", "PreToolUse").([]any)
	for at := slices.IndexFunc(groups, isHookGroup); at >= 0 && at < len(groups); at++ {
		for i, key := range codexKeys(home, at) {
			from := strings.TrimSuffix(compactJSON(key), `0"`)
			to := strings.TrimSuffix(compactJSON(codexKeys(home, at-1)[i]), `0"`)
			if isHookGroup(groups[at]) {
				text = dropHookStates(text, from)
			} else {
				text = strings.ReplaceAll(text, from, to)
			}
		}
	}
	return text
}

// dropHookStates removes each [hooks.state.NAME] table that holds the unwanted text.
func dropHookStates(text, unwanted string) string {
	table := regexp.MustCompile(`(?m)(^\r?\n)?^\[hooks\.state\..*\]\r?\n(^(trusted_hash|enabled) *=.*(\n|\z))*`)
	return table.ReplaceAllStringFunc(text, func(found string) string {
		if strings.Contains(found, unwanted) {
			return ""
		}
		return found
	})
}

// codexConfig is the part of config.toml that bears on the hook.
type codexConfig struct {
	Approval any    `toml:"approval_policy"`
	Features object `toml:"features"`
	Hooks    struct {
		State map[string]object `toml:"state"`
	} `toml:"hooks"`
}

func parseTOML(text string) (c codexConfig, err error) {
	err = toml.Unmarshal([]byte(hostfs.PlainText(text)), &c)
	if mistake, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := mistake.Position()
		err = fmt.Errorf("line %d: %w", line, err)
	}
	return c, err
}

func readTOML(name string) codexConfig {
	text, _, _ := readSettings(name)
	c, _ := parseTOML(text)
	return c
}

func (in *Install) codexFaults(workspace string) (faults []string) {
	home := in.home()
	index := in.hookIndex(readDocument(path.Join(home, "hooks.json")), "Bash")
	if index < 0 {
		return []string{in.undone(path.Join(home, "hooks.json"))}
	}
	own := path.Join(home, "config.toml")
	for _, key := range codexKeys(home, index) {
		state := readTOML(own).Hooks.State[key]
		if state["trusted_hash"] != in.codexHash() || state["enabled"] == false {
			return []string{
				"Codex skips the hook in silence, as " + own + " does not trust it; run `cordon install codex` again",
			}
		}
	}
	for _, name := range []string{"/etc/codex/config.toml", own, path.Join(workspace, ".codex/config.toml")} {
		if features := readTOML(name).Features; features["hooks"] == false || features["codex_hooks"] == false {
			faults = append(faults, name+" switches hooks off under [features]; remove that")
		}
	}
	return faults
}
