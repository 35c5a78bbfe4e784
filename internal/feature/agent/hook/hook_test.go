package hook

import (
	"reflect"
	"testing"
)

func TestParse(t *testing.T) {
	push := []Call{{"bash", "git push"}}
	for _, c := range []struct {
		event string
		want  Request
	}{
		{
			`{"hook_event_name":"E","session_id":"s","agent_id":"a",
				"tool_name":"bash","tool_input":{"command":"git push"}}`,
			Request{Moment: Before, Event: "E", Session: "s", Subagent: "a", Calls: push},
		},
		{
			`{"sessionId":"s","toolName":"bash","toolArgs":"{\"command\":\"git push\"}"}`,
			Request{Moment: Before, Session: "s", Calls: push},
		},
		{`{"tool_name":"bash","tool_input":{"command":"git push"}}`, Request{Moment: After}},
		{
			`{"tool_calls":[{"tool_name":"bash","tool_input":{"command":"ls"},"status":"success"},
				{"tool_name":"bash","tool_input":{"command":"git push"},"status":"error"}]}`,
			Request{Moment: After, Calls: push},
		},
		{`{"agent_id":7,"tool_input":{"command":["ls"]},"session_id":"s"}`, Request{Moment: Before, Session: "s"}},
		{``, Request{Moment: Start}},
	} {
		if got := Parse(c.want.Moment, []byte(c.event)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.event, got, c.want)
		}
	}
}
