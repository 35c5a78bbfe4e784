// Package notices tells a whole agent's model that it is in a sandbox, and what the sandbox has refused. It answers
// package hook, whose requests come in through the gateway.
//
// Any command can send such a request. So a request never supplies a block or a hint: it can only name a command, for
// Cordon's own rules to judge. Start at desk.answer. board.go decides which model hears what, and text.go words it.
package notices

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/agent/hook"
	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/commandrules/precheck"
)

// The forms of an answer that most agents take.
const (
	usualTell = `{"hookSpecificOutput":{"hookEventName":"{event}","additionalContext":"{text}"}}`
	usualDeny = `{"hookSpecificOutput":{"hookEventName":"{event}",` +
		`"permissionDecision":"deny","permissionDecisionReason":"{text}"}}`
	// goOn gives a model that was about to stop one more turn.
	goOn = `{"decision":"block","reason":"{text}"}`
)

var usualShells = []string{"bash", "shell", "exec_command", "run_shell_command"}

const (
	// mostWaiting bounds the requests that are in memory.
	mostWaiting = 16
	// patience is how long a request may take.
	patience = 20 * time.Second
)

// Options describe one agent.
type Options struct {
	Briefing string
	// Tell and Deny are the forms of an answer, with {text} and {event}. Shell names the agent's shell tool. Each may
	// be "" for the usual one.
	Tell, Deny, Shell string
	// InSession is called with the session that a model is at work in. The text is untrusted.
	InSession func(id string)
	// Ended is the Attendant's.
	Ended func()
}

// desk serves one sandbox.
type desk struct {
	options Options
	sandbox *supervisor.Sandbox
	waiting chan struct{}
	board   board

	judging sync.Mutex
	rules   *commandrules.Rules // nil until a command is judged
}

// New returns a sandbox's Attendant. It does no work until a hook asks.
func New(sandbox *supervisor.Sandbox, options Options) supervisor.Attendant {
	return &desk{options: options, sandbox: sandbox, waiting: make(chan struct{}, mostWaiting)}
}

func (d *desk) Blocked(block supervisor.Block) {
	d.board.post(blockNotice(block, d.sandbox.Config().Policy.Hint()))
}

func (d *desk) Warned(warning string)      { d.board.post(warningNotice(warning)) }
func (*desk) Connected(gateway.Connection) {}
func (*desk) Signed(journal.Signature)     {}
func (d *desk) Ended()                     { d.options.Ended() }

func (d *desk) ServeHook(ctx context.Context, from io.Reader, client net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case d.waiting <- struct{}{}:
		defer func() { <-d.waiting }()
	case <-ctx.Done():
		return
	}
	_ = client.SetDeadline(time.Now().Add(patience + time.Second))
	var request hook.Request
	_, _ = io.CopyN(io.Discard, from, 1) // the mark
	if json.NewDecoder(io.LimitReader(from, hook.MaxRequest)).Decode(&request) != nil {
		return
	}
	if form, text := d.answer(ctx, request); text != "" {
		_, _ = io.WriteString(client, fill(form, request.Event, text))
	}
}

// answer returns what to tell the model, if anything, and in which form.
func (d *desk) answer(ctx context.Context, request hook.Request) (form, text string) {
	tell := cmp.Or(d.options.Tell, usualTell)
	who := newModelID(request.Session, request.Subagent)
	// A session with no prompt cannot be resumed.
	if request.Moment != hook.Start && request.Subagent == "" {
		d.options.InSession(request.Session)
	}
	switch request.Moment {
	case hook.Start:
		d.board.start(who)
		return tell, d.options.Briefing
	case hook.Prompt:
		d.board.endCalls(who)
	case hook.Before:
		d.sandbox.Settle(ctx)
		d.board.beginCall(who)
		if refusal, isRefused := d.judge(request.Calls); isRefused {
			return cmp.Or(d.options.Deny, usualDeny), describeRefusal(refusal, d.board.refuseCall(who, refusal))
		}
	case hook.Failed:
		d.sandbox.Settle(ctx)
		d.sandbox.ExplainExit(1, d.Warned)
		return tell, describe(d.board.endCall(who))
	case hook.Stop:
		d.sandbox.Settle(ctx)
		return goOn, describe(d.board.stop(who))
	case hook.After:
		d.sandbox.Settle(ctx)
		d.judge(request.Calls)
		return tell, describe(d.board.endCall(who))
	}
	return "", ""
}

// judge reports each command that the deny rules are certain to refuse, and returns the last one's notice. The agent's
// own rules would refuse it too, but Cordon would not hear of that.
func (d *desk) judge(calls []hook.Call) (refusal notice, isRefused bool) {
	d.judging.Lock()
	defer d.judging.Unlock()
	for _, call := range calls {
		if call.Tool != d.options.Shell && !slices.Contains(usualShells, strings.ToLower(call.Tool)) {
			continue
		}
		if len(call.Command) > commandrules.MaxScript {
			continue // the guard judges what it runs
		}
		// Not every agent says where the command will start, so the directory counts as unknown.
		verdict := d.denyRules().Script(call.Command, "")
		if verdict.Outcome == commandrules.Denied {
			block := supervisor.Block{Category: "command", What: verdict.What, Hint: verdict.Hint}
			d.sandbox.AddBlock(block)
			refusal, isRefused = blockNotice(block, d.sandbox.Config().Policy.Hint()), true
		}
	}
	return refusal, isRefused
}

func (d *desk) denyRules() *commandrules.Rules {
	if d.rules != nil {
		return d.rules
	}
	s := d.sandbox
	spec := precheck.Rules{}.ForSandbox(s.Config(), s.Plan(), s.Shape())
	spec.Rules = slices.DeleteFunc(spec.Rules, func(rule link.CommandRule) bool {
		return rule.List != link.DenyList && rule.List != link.PermitList
	})
	d.rules = commandrules.New(spec)
	d.rules.ShellHome = s.Plan().Env["HOME"]
	return d.rules
}

// fill puts two values into the strings of a JSON form.
func fill(form, event, text string) string {
	inString := func(value string) string {
		quoted, _ := json.Marshal(value)
		return string(quoted[1 : len(quoted)-1])
	}
	return strings.NewReplacer("{event}", inString(event), "{text}", inString(text)).Replace(form) + "\n"
}
