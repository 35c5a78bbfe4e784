package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const maxMessage = 32 << 20

var errTooLong = errors.New("a message is over the limit of 32 MiB")

// eachMessage reads lines to the end, and gives any that is no message to other. The SDK's own reader would stop at
// such a line, and servers do log to their standard output.
func eachMessage(in io.Reader, use func(jsonrpc.Message), other func(line string)) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if !json.Valid(line) { // this also bounds the nesting
			other(string(line))
			continue
		}
		if message, err := jsonrpc.DecodeMessage(bytes.Clone(line)); err != nil {
			other(string(line))
		} else {
			use(message)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLong
	}
	return nil
}

// outlet writes whole messages. It ignores errors: if its reader has gone, the stream from that reader ends too.
type outlet struct {
	mu sync.Mutex
	to io.Writer
}

func (o *outlet) send(message jsonrpc.Message) {
	if data, err := jsonrpc.EncodeMessage(message); err == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		_, _ = o.to.Write(append(data, '\n'))
	}
}
