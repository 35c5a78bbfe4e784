// Package hook is the program that a whole agent runs around its calls. It reads the agent's event, asks the
// supervisor, and prints the answer.
//
// It runs as part of the command, so nothing here is trusted. Package notices gives the answers.
package hook

import (
	"cmp"
	"encoding/json"
	"io"
	"net"
	"os"
	"strconv"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// The moments at which an agent runs the hook. One of them is its argument.
const (
	Start  = "start" // of a session or a subagent, or again once the model's context has been replaced
	Prompt = "prompt"
	Before = "before"
	After  = "after"
	Failed = "failed"
	Stop   = "stop" // of a turn, for an agent that runs no hook after a failed call
)

// MaxRequest bounds a Request as JSON.
const MaxRequest = 1 << 20

// Request follows link.HookMark on a connection to the gateway, as JSON. What comes back is for the agent.
type Request struct {
	Moment string
	// Event is the agent's own name for the moment.
	Event string
	// Subagent is "" for the session's main model.
	Session, Subagent string
	// Calls are those that are about to run, or that the agent may have refused by its own rules.
	Calls []Call
}

// Call is a call of a tool that takes a command.
type Call struct{ Tool, Command string }

// IsAsked reports whether this process was started as the hook.
func IsAsked() bool { return len(os.Args) >= 2 && os.Args[1] == link.HookRole }

// Main returns the exit status. Agents refuse a call for some statuses, so a hook that cannot ask succeeds: the walls
// and the command rules do not depend on it.
func Main() int {
	if len(os.Args) != 3 {
		_, _ = os.Stderr.WriteString("cordon: the hook takes one of start, prompt, before, after, failed and stop\n")
		return 1
	}
	event, _ := io.ReadAll(os.Stdin)
	if err := ask(Parse(os.Args[2], event), os.Stdout); err != nil {
		_, _ = os.Stderr.WriteString("cordon: the supervisor gave no answer: " + err.Error() + "\n")
	}
	return 0
}

func ask(request Request, answer io.Writer) error {
	text, _ := json.Marshal(request) // it has only strings
	if len(text) > MaxRequest {
		request.Calls = nil
		text, _ = json.Marshal(request)
	}
	conn, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(link.GatewayPort))
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write(append([]byte{link.HookMark}, text...)); err != nil {
		return err
	}
	_, err = io.Copy(answer, conn)
	return err
}

// event has the fields of the agents' events, in both of the usual spellings.
type event struct {
	Name      string `json:"hook_event_name"`
	Session   string `json:"session_id"`
	SessionID string `json:"sessionId"`
	Subagent  string `json:"agent_id"`
	toolCall
	Batch []toolCall `json:"tool_calls"`
}

type toolCall struct {
	Tool     string          `json:"tool_name"`
	ToolName string          `json:"toolName"`
	Input    json.RawMessage `json:"tool_input"`
	Args     json.RawMessage `json:"toolArgs"`
	Status   string          `json:"status"`
}

// Parse takes what it can from an agent's event.
func Parse(moment string, text []byte) Request {
	var e event
	_ = json.Unmarshal(text, &e) // a field of another type leaves the rest
	request := Request{Moment: moment, Event: e.Name, Session: cmp.Or(e.Session, e.SessionID), Subagent: e.Subagent}
	calls := e.Batch
	if moment == Before {
		calls = []toolCall{e.toolCall}
	}
	for _, call := range calls {
		if command := call.command(); command != "" && call.Status != "success" {
			request.Calls = append(request.Calls, Call{cmp.Or(call.Tool, call.ToolName), command})
		}
	}
	return request
}

func (c toolCall) command() string {
	text := c.Input
	if text == nil {
		text = c.Args
	}
	var encoded string
	if json.Unmarshal(text, &encoded) == nil {
		text = []byte(encoded)
	}
	var input struct{ Command string }
	_ = json.Unmarshal(text, &input)
	return input.Command
}
