package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

type object = map[string]any

// toolCall is one thing for the model to ask of the agent. With no tool, it is the shell's.
type toolCall struct {
	tool  string
	input object
	// before, if it is set, runs as the model is about to ask.
	before func()
}

func shell(command string) toolCall { return toolCall{input: object{"command": command}} }

// model answers as Anthropic and OpenAI do. It makes its calls in turn, and then says that it is done.
type model struct {
	plain, secure *httptest.Server

	mu      sync.Mutex
	calls   []toolCall
	results map[int]string
	keys    map[string]bool // each that it was sent
	seen    []seenRequest
	// others serves what is no model's, such as a token endpoint. Its patterns come first.
	others http.ServeMux
}

type seenRequest struct {
	host, path, body string
	header           http.Header
}

// requests returns each request so far, and forgets them.
func (m *model) requests() []seenRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := m.seen
	m.seen = nil
	return seen
}

const modelIsDone = "the model is done"

// serverCertificate has the root server.pem.
func (p project) serverCertificate() tls.Certificate {
	root, err := newCertificate(p.root)
	p.check(err)
	return p.issue(root)
}

// issue makes a certificate for the root's own names, and for more.
func (p project) issue(root tls.Certificate, more ...string) tls.Certificate {
	// Some clients take no root for a server's own certificate.
	issuer, err := x509.ParseCertificate(root.Certificate[0])
	p.check(err)
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "model"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: issuer.NotAfter,
		DNSNames: append(more, issuer.DNSNames...),
	}, issuer, issuer.PublicKey, root.PrivateKey)
	p.check(err)
	return tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: root.PrivateKey}
}

func (p project) newModel() *model {
	m := &model{keys: map[string]bool{}}
	root, err := newCertificate(p.root)
	p.check(err)
	forAnyName := func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return new(p.issue(root, cmp.Or(hello.ServerName, "localhost"))), nil
	}
	m.plain, m.secure = httptest.NewServer(m), httptest.NewUnstartedServer(m)
	m.secure.TLS, m.secure.Config.ErrorLog = &tls.Config{GetCertificate: forAnyName}, log.New(io.Discard, "", 0)
	m.secure.StartTLS()
	p.Cleanup(m.plain.Close)
	p.Cleanup(m.secure.Close)
	return m
}

func (m *model) plan(calls ...toolCall) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls, m.results = calls, map[int]string{}
}

// result returns what the agent told the model of a call.
func (m *model) result(step int) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.results[step]
}

// textOf joins every text in a piece of JSON.
func textOf(value any) (text string) {
	switch value := value.(type) {
	case string:
		return value
	case []any:
		for _, item := range value {
			text += textOf(item)
		}
	case object:
		return textOf(value["text"]) + textOf(value["content"]) + textOf(value["output"])
	}
	return text
}

// collect notes the results in a request.
func (m *model) collect(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			m.collect(item)
		}
	case object:
		id := textOf(value["tool_use_id"]) + textOf(value["call_id"]) + textOf(value["tool_call_id"])
		isCall := value["type"] == "function_call" || value["type"] == "custom_tool_call"
		if step, err := strconv.Atoi(strings.TrimPrefix(id, "call_")); err == nil && !isCall {
			m.results[step] = textOf(value)
		}
		m.collect(value["content"])
	}
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	m.mu.Lock()
	m.seen = append(m.seen, seenRequest{r.Host, r.URL.RequestURI(), string(body), r.Header.Clone()})
	m.mu.Unlock()
	if _, pattern := m.others.Handler(r); pattern != "" {
		m.others.ServeHTTP(w, r)
		return
	}
	var request struct {
		Messages, Input any
		Tools           []struct {
			Name     string
			Function struct{ Name string }
		}
	}
	stream := map[string]func(*toolCall, string, string) []object{
		"messages": anthropicEvents, "responses": openAIEvents, "completions": chatEvents,
	}[path.Base(r.URL.Path)]
	if r.URL.Path == "/away" {
		http.Redirect(w, r, "http://db.test/page", http.StatusFound)
		return
	} else if json.Unmarshal(body, &request) != nil || stream == nil {
		http.Error(w, "hello from "+r.Host, map[bool]int{true: http.StatusOK,
			false: http.StatusNotFound}[r.URL.Path == "/page"])
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keys[r.Header.Get("X-Api-Key")+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] = true
	m.collect([]any{request.Messages, request.Input})
	var call *toolCall
	for _, tool := range request.Tools {
		step := len(m.results)
		name := tool.Name + tool.Function.Name
		if step < len(m.calls) && slices.Contains([]string{"Bash", "bash", "exec_command", "run_shell_command"}, name) {
			if call = new(m.calls[step]); call.tool == "" {
				call.tool, call.input["cmd"], call.input["description"] = name, call.input["command"], "a step"
			}
		}
	}
	if call != nil && call.before != nil {
		call.before()
	}
	w.Header().Set("Content-Type", "text/event-stream")
	text := modelIsDone
	if len(request.Tools) == 0 {
		text = "a title"
	}
	for _, event := range stream(call, "call_"+strconv.Itoa(len(m.results)), text) {
		if event["type"] != nil {
			fmt.Fprintf(w, "event: %s\n", event["type"])
		}
		fmt.Fprintf(w, "data: %s\n\n", asJSON(event))
	}
	if path.Base(r.URL.Path) == "completions" {
		fmt.Fprint(w, "data: [DONE]\n\n")
	}
}

func asJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func without(input object, keys ...string) object {
	input = maps.Clone(input)
	for _, key := range keys {
		delete(input, key)
	}
	return input
}

func anthropicEvents(call *toolCall, id, text string) []object {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": text}, "end_turn"
	if call != nil {
		block, reason = object{"type": "tool_use", "id": id, "name": call.tool, "input": object{}}, "tool_use"
		delta = object{"type": "input_json_delta", "partial_json": asJSON(without(call.input, "cmd"))}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{
			"type": "message_start", "message": object{"id": "msg_" + id, "type": "message", "role": "assistant",
				"model": "mock", "content": []any{}, "usage": usage},
		},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		{"type": "message_stop"},
	}
}

func openAIEvents(call *toolCall, id, text string) []object {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": text}}}
	if call != nil {
		item = object{
			"type": "function_call", "call_id": id, "name": call.tool, "status": "completed",
			"arguments": asJSON(without(call.input, "command", "description")),
		}
		if call.tool == "bash" {
			item["arguments"] = asJSON(without(call.input, "cmd"))
		}
	}
	if call != nil && call.tool == "apply_patch" {
		item = object{"type": "custom_tool_call", "call_id": id, "name": call.tool, "input": call.input["input"]}
	}
	item["id"] = "item_" + id
	events := []object{{"type": "response.output_item.added", "output_index": 0, "item": without(item, "content")}}
	if call == nil {
		events[0]["item"].(object)["content"] = []object{}
		events = append(events, object{"type": "response.output_text.delta", "item_id": item["id"], "delta": text})
	}
	usage := object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
	return append(events,
		object{"type": "response.output_item.done", "output_index": 0, "item": item},
		object{"type": "response.completed", "response": object{"id": "resp_" + id, "usage": usage}},
	)
}

func chatEvents(call *toolCall, id, text string) []object {
	delta, reason := object{"role": "assistant", "content": text}, "stop"
	if call != nil {
		function := object{"name": call.tool, "arguments": asJSON(without(call.input, "cmd"))}
		calls := []object{{"index": 0, "id": id, "type": "function", "function": function}}
		delta, reason = object{"role": "assistant", "tool_calls": calls}, "tool_calls"
	}
	return []object{{
		"id": "chat_" + id, "object": "chat.completion.chunk", "model": "mock",
		"choices": []object{{"index": 0, "delta": delta, "finish_reason": reason}},
		"usage":   object{"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
	}}
}
