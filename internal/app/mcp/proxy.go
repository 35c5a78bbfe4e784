package mcp

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

const (
	listTools = "tools/list"
	callTool  = "tools/call"

	maxPending = 10_000
)

// proxy relays messages without modelling the protocol, so that it works with any version. It distrusts the server,
// and trusts the client.
type proxy struct {
	cleaner
	client, server outlet
	say            func(string)
	serverGone     chan struct{}

	mu      sync.Mutex // guards the rest
	gate    toolGate
	pending map[jsonrpc.ID]request
	// unheard holds the sandbox's block lines until a tool's result can carry them to the model.
	unheard []string
}

type request struct {
	method string
	// answer is set if the request is the proxy's own.
	answer chan object
}

func (p *proxy) blocked(block cordon.Block) {
	const most = 20
	p.log(block.String())
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.unheard) < most {
		p.unheard = append(p.unheard, p.text(block.String()))
	}
}

func (p *proxy) fail(id jsonrpc.ID, code int64, err error) {
	p.client.send(&jsonrpc.Response{ID: id, Error: &jsonrpc.Error{Code: code, Message: "cordon: " + err.Error()}})
}

func (p *proxy) fromClient(message jsonrpc.Message) {
	asked, isRequest := message.(*jsonrpc.Request)
	if !isRequest {
		p.server.send(message)
		return
	}
	var params object
	if asked.Method == callTool || asked.Method == "notifications/cancelled" {
		_ = json.Unmarshal(asked.Params, &params)
	}
	if asked.Method == callTool && !p.admit(asked, params) {
		return
	}
	if id, err := jsonrpc.MakeID(params["requestId"]); err == nil && id.IsValid() && asked.Method != callTool {
		p.take(id)
	}
	if asked.IsCall() && !p.expect(asked.ID, request{method: asked.Method}) {
		err := fmt.Errorf("that ID is in use, or %d requests await an answer", maxPending)
		p.fail(asked.ID, jsonrpc.CodeInvalidRequest, err)
		return
	}
	p.server.send(asked)
}

// expect notes that a request awaits an answer. It fails if the ID is in use, or too many are waiting.
func (p *proxy) expect(id jsonrpc.ID, r request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, isTaken := p.pending[id]; isTaken || len(p.pending) >= maxPending {
		return false
	}
	p.pending[id] = r
	return true
}

// take returns the request with an ID, which then no longer awaits an answer.
func (p *proxy) take(id jsonrpc.ID) (r request, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r, found = p.pending[id]
	delete(p.pending, id)
	return r, found
}

// admit reports whether a tool call may reach the server. If not, it answers the client itself.
func (p *proxy) admit(call *jsonrpc.Request, params object) bool {
	name, _ := params["name"].(string)
	state := func() (isOffered, isKnown bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		isOffered, isKnown = p.gate.isOffered[name]
		return isOffered && name != instructions, isKnown
	}
	block, isUnlisted := p.gate.unlisted(name)
	if isOffered, _ := state(); !isOffered && !isUnlisted {
		// The client may have its list from an earlier session, or the user may have approved the tool since.
		p.list(params["_meta"])
	}
	isOffered, isKnown := state()
	switch {
	case isOffered:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.gate.isFirstUse = false
		return true
	case !call.IsCall():
	case !isKnown && !isUnlisted:
		p.fail(call.ID, jsonrpc.CodeInvalidParams, fmt.Errorf("the server lists no tool %.100q", name))
	default:
		if !isUnlisted {
			block = p.gate.unapproved(name)
		}
		p.gate.block(block)
		result := object{"isError": true, "content": []any{textContent(block.String())}}
		p.client.send(&jsonrpc.Response{ID: call.ID, Result: encode(result, "")})
	}
	return false
}

func textContent(text string) object { return object{"type": "text", "text": text} }

// list asks the server for every page of tools, which the gate judges as they arrive. Since the protocol's version
// 2026-07-28, each request needs the client's _meta.
func (p *proxy) list(meta any) {
	params := object{}
	deadline := time.After(30 * time.Second)
	if fields, ok := meta.(object); ok {
		delete(fields, "progressToken")
		params["_meta"] = fields
	}
	for {
		id, _ := jsonrpc.MakeID("cordon-" + rand.Text())
		answer := make(chan object, 1)
		if !p.expect(id, request{listTools, answer}) {
			return
		}
		p.server.send(&jsonrpc.Request{ID: id, Method: listTools, Params: encode(params, "")})
		var result object
		select {
		case result = <-answer:
		case <-p.serverGone:
		case <-deadline:
			p.take(id)
		}
		cursor, _ := result["nextCursor"].(string)
		params["cursor"] = cursor
		if cursor == "" {
			return
		}
	}
}

func (p *proxy) fromServer(message jsonrpc.Message) {
	switch message := message.(type) {
	case *jsonrpc.Request:
		// The method and the ID cannot be rewritten, so a message is dropped if they would need cleaning.
		if id, _ := message.ID.Raw().(string); p.text(message.Method+" "+id) != message.Method+" "+id {
			return
		}
		if message.Method == "notifications/tools/list_changed" {
			p.mu.Lock()
			clear(p.gate.isOffered)
			p.mu.Unlock()
		}
		params := encode(p.decode(message.Params), "")
		p.client.send(&jsonrpc.Request{ID: message.ID, Method: message.Method, Params: params})
	case *jsonrpc.Response:
		// Only an awaited answer passes. A client might take the ID "1" for 1, or accept a second answer, and neither
		// would have been judged.
		if asked, found := p.take(message.ID); found {
			p.answer(asked, message)
		}
	}
}

func (p *proxy) answer(asked request, response *jsonrpc.Response) {
	result, isObject := p.decode(response.Result).(object)
	failure, hasFailed := errors.AsType[*jsonrpc.Error](response.Error)
	err := errors.New("the server's result is not an object")
	if isObject && !hasFailed {
		err = p.judge(asked.method, result)
	}
	switch {
	case asked.answer != nil:
		asked.answer <- result
	case hasFailed:
		cleaned := &jsonrpc.Error{
			Code: failure.Code, Message: p.text(failure.Message), Data: encode(p.decode(failure.Data), ""),
		}
		p.client.send(&jsonrpc.Response{ID: response.ID, Error: cleaned})
	case err != nil:
		p.fail(response.ID, jsonrpc.CodeInternalError, err)
	default:
		p.client.send(&jsonrpc.Response{ID: response.ID, Result: encode(result, "")})
	}
}

// judge edits a result on its way to the client: it adds block lines to a tool's result, and filters a list of tools.
func (p *proxy) judge(method string, result object) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if content, ok := result["content"].([]any); ok && method == callTool && len(p.unheard) > 0 {
		result["content"] = append(content, textContent(strings.Join(p.unheard, "\n")))
		p.unheard = nil
	}
	if !slices.Contains([]string{listTools, "initialize", "server/discover"}, method) {
		return nil
	}
	err := p.gate.filter(result, method == listTools)
	if err != nil {
		p.say("cordon: " + printable.Line(err.Error()))
	}
	return err
}
