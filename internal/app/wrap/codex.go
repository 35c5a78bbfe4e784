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

// codexEntry is one of Cordon's hooks in hooks.json. key is the event's name in config.toml.
type codexEntry struct{ event, key, matcher string }

var (
	codexCallHook  = codexEntry{"PreToolUse", "pre_tool_use", "Bash"}
	codexPatchHook = codexEntry{"PostToolUse", "post_tool_use", "apply_patch"}
	codexHooks     = []codexEntry{codexCallHook, codexPatchHook}
)

// codexHash is the hash of a hook of Cordon's. Codex silently skips a hook whose hash its config does not have.
func (in *Install) codexHash(h codexEntry) string {
	hook := object{"async": false, "command": in.hookCommand(), "timeout": 600, "type": "command"}
	entry := object{"event_name": h.key, "hooks": []any{hook}, "matcher": h.matcher}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(compactJSON(entry))))
}

// keys returns Codex's names for the event's hook at an index: by its file's path as written, and with links resolved.
func (h codexEntry) keys(home string, index int) (keys []string) {
	for _, dir := range slices.Compact([]string{home, hostfs.Resolve(home).Path}) {
		keys = append(keys, path.Join(dir, "hooks.json")+":"+h.key+":"+strconv.Itoa(index)+":0")
	}
	return keys
}

func (in *Install) codexEdits(home string) []edit {
	indexes := map[codexEntry]int{}
	hooks := editJSON(path.Join(home, "hooks.json"), func(d *document) (err error) {
		for _, h := range codexHooks {
			err = errors.Join(err, in.addHook(d, h.event, h.matcher))
			indexes[h] = in.hookIndex(d, h.event, h.matcher)
		}
		return err
	}, func(d, earlier *document) {
		for _, h := range codexHooks {
			removeHook(d, earlier, h.event)
		}
	})
	trust := edit{
		name: path.Join(home, "config.toml"),
		apply: func(text string) (_ string, err error) {
			for _, h := range codexHooks {
				if text, err = withTrust(text, h.keys(home, indexes[h]), in.codexHash(h)); err != nil {
					return "", err
				}
			}
			return text, nil
		},
		revert: func(text, _ string) (string, error) {
			for _, h := range codexHooks {
				text = in.withoutTrust(text, home, h)
			}
			return text, nil
		},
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
func withTrust(text string, keys []string, hash string) (string, error) {
	if _, err := parseTOML(text); err != nil {
		return "", err
	}
	for _, key := range keys {
		header := "[hooks.state." + compactJSON(key) + "]"
		text = dropHookStates(text, header)
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += "\n" + header + "\ntrusted_hash = \"" + hash + "\"\n"
	}
	if _, err := parseTOML(text); err != nil {
		return "", fmt.Errorf("its hooks.state must be written as [hooks.state.NAME] tables (%w)", err)
	}
	return text, nil
}

// withoutTrust takes Cordon's hook out of config.toml. Codex trusts a hook by its place in the list, so the keys of
// the hooks after Cordon's move up by one.
func (in *Install) withoutTrust(text, home string, h codexEntry) string {
	text = dropHookStates(text, in.codexHash(h))
	groups, _ := readDocument(path.Join(home, "hooks.json")).get("hooks", h.event).([]any)
	for at := slices.IndexFunc(groups, isHookGroup); at >= 0 && at < len(groups); at++ {
		for i, key := range h.keys(home, at) {
			from := strings.TrimSuffix(compactJSON(key), `0"`)
			to := strings.TrimSuffix(compactJSON(h.keys(home, at-1)[i]), `0"`)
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
	index := in.hookIndex(readDocument(path.Join(home, "hooks.json")), codexCallHook.event, codexCallHook.matcher)
	if index < 0 {
		return []string{in.undone(path.Join(home, "hooks.json"))}
	}
	own := path.Join(home, "config.toml")
	for _, key := range codexCallHook.keys(home, index) {
		state := readTOML(own).Hooks.State[key]
		if state["trusted_hash"] != in.codexHash(codexCallHook) || state["enabled"] == false {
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
