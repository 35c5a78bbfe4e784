package server

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"sync"
	"unicode/utf8"

	"github.com/cordon/cordon"
)

// frame is one line of a streamed answer.
type frame struct {
	Type   string        `json:"type"`
	ID     string        `json:"id,omitempty"`
	Data   string        `json:"data,omitempty"`
	Block  *cordon.Block `json:"block,omitempty"`
	Result *execResult   `json:"result,omitempty"`
}

// output is the answer to one exec: frames as they come, or one object at the end.
type output struct {
	w                  http.ResponseWriter
	id                 string
	isStream, isBase64 bool
	cancel             context.CancelCauseFunc
	stdout, stderr     channel

	mu            sync.Mutex // guards the rest, and the channels
	room          int64
	begun, isOver bool
}

// channel is one of the command's two streams.
type channel struct {
	*output
	name string
	// held is the output so far. When streaming, it is only the start of a character that is not complete yet.
	held []byte
}

func newOutput(
	w http.ResponseWriter, id string, asked *execRequest, room int64, cancel context.CancelCauseFunc,
) *output {
	o := &output{w: w, id: id, isStream: asked.Stream, isBase64: asked.Encoding == "base64", room: room, cancel: cancel}
	o.stdout = channel{output: o, name: "stdout"}
	o.stderr = channel{output: o, name: "stderr"}
	return o
}

func (c *channel) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isOver { // this is from a process that the command left running
		return len(data), nil
	}
	taken := data[:min(int64(len(data)), c.room)]
	c.room -= int64(len(taken))
	c.held = append(c.held, taken...)
	if len(taken) < len(data) {
		c.cancel(flooded)
	}
	if c.isStream && c.isBase64 {
		c.flush(len(c.held))
	} else if c.isStream {
		c.flush(wholeCharacters(c.held))
	}
	return len(data), nil
}

// wholeCharacters returns the length of text without a last character that is not complete yet.
func wholeCharacters(text []byte) int {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}

func (c *channel) flush(size int) {
	if size > 0 {
		c.write(frame{Type: c.name, Data: c.encode(c.held[:size])})
		c.held = append(c.held[:0], c.held[size:]...)
	}
}

func (o *output) encode(data []byte) string {
	if o.isBase64 {
		return base64.StdEncoding.EncodeToString(data)
	}
	return string(data)
}

// send streams a frame. An empty frame only begins the stream.
func (o *output) send(f frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.write(f)
}

func (o *output) write(f frame) {
	if o.isStream && !o.begun {
		o.begun = true
		o.w.Header().Set("Content-Type", "application/x-ndjson")
		o.write(frame{Type: "start", ID: o.id})
	}
	if o.isStream && f.Type != "" {
		if line, _ := json.Marshal(f); push(o.w, append(line, '\n')) != nil {
			o.cancel(cancelled)
		}
	}
}

func (o *output) hasBegun() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.begun
}

func (o *output) finish(result execResult) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.isOver = true
	if o.isStream {
		o.stdout.flush(len(o.stdout.held))
		o.stderr.flush(len(o.stderr.held))
		o.write(frame{Type: "exit", Result: &result})
	} else {
		_ = reply(o.w, http.StatusOK, struct {
			execResult
			Stdout string `json:"stdout"`
			Stderr string `json:"stderr"`
		}{result, o.encode(o.stdout.held), o.encode(o.stderr.held)})
	}
	o.stdout.held = nil
	o.stderr.held = nil
}
