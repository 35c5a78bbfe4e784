package wrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
)

// hookEvent is what Claude Code and Codex give a hook.
type hookEvent struct {
	Name     string `json:"hook_event_name"`
	Session  string `json:"session_id"`
	Mode     string `json:"permission_mode"`
	Dir      string `json:"cwd"`
	Tool     string `json:"tool_name"`
	Input    object `json:"tool_input"`
	Response any    `json:"tool_response"`
}

// answerHook is the body of Claude Code's and Codex's hook. After an error, the call must not run.
func (in *Install) answerHook(input io.Reader, output io.Writer) error {
	var event hookEvent
	if err := json.NewDecoder(io.LimitReader(input, maxEvent)).Decode(&event); err != nil {
		return fmt.Errorf("cannot read the agent's event: %w", err)
	}
	answer := in.claudeHook
	if in.Agent == "codex" {
		answer = in.codexHook
	}
	specific, err := answer(event)
	if err != nil || specific == nil {
		return err
	}
	specific["hookEventName"] = event.Name
	return json.NewEncoder(output).Encode(object{"hookSpecificOutput": specific})
}

// hookGroup is Cordon's item in an event's list.
func (in *Install) hookGroup(matcher string) object {
	return object{"matcher": matcher, "hooks": []any{object{"type": "command", "command": in.hookCommand()}}}
}

func isHookGroup(item any) bool {
	group, _ := item.(object)
	hooks, _ := group["hooks"].([]any)
	return len(hooks) == 1 && isOwn(compactJSON(hooks[0]))
}

// hookIndex returns where Cordon's item is among an event's hooks, or -1.
func (in *Install) hookIndex(d *document, event, matcher string) int {
	groups, _ := d.get("hooks", event).([]any)
	return slices.IndexFunc(groups, func(item any) bool { return reflect.DeepEqual(item, in.hookGroup(matcher)) })
}

func (in *Install) addHook(d *document, event string, matchers ...string) (err error) {
	d.pull(isHookGroup, "hooks", event)
	for _, matcher := range matchers {
		err = errors.Join(err, d.push(in.hookGroup(matcher), "hooks", event))
	}
	return err
}

func removeHook(d, earlier *document, event string) {
	d.pull(isHookGroup, "hooks", event)
	d.prune(earlier, "hooks", event)
}
