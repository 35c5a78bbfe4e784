package wasm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/cordon/cordon"
)

type response struct {
	status int
	// headers is a JSON object.
	headers []byte
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// request makes a plugin's HTTP request. A refused request gets 403 and the block line, as from the gateway.
func (r *run) request(requestAt, bodyAt uint64) uint64 {
	var asked struct {
		URL, Method string
		Headers     map[string]string
	}
	if err := json.Unmarshal(r.take(requestAt), &asked); err != nil {
		panic(fmt.Errorf("its request is malformed: %w", err))
	}
	method := strings.ToUpper(cmp.Or(asked.Method, http.MethodGet))
	request := must(http.NewRequestWithContext(r.ctx, method, asked.URL, bytes.NewReader(r.take(bodyAt))))
	for name, value := range asked.Headers {
		request.Header.Set(name, value)
	}
	answer, err := r.client.Do(request)
	if blocked, ok := errors.AsType[*cordon.BlockedError](err); ok {
		r.block(blocked.Block.Category, blocked.Block.What, blocked.Block.Hint)
		r.response = response{status: http.StatusForbidden}
		return r.give([]byte(blocked.Error() + "\n"))
	}
	if err != nil {
		panic(err)
	}
	defer answer.Body.Close()
	headers := map[string]string{}
	for name, values := range answer.Header {
		headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	r.response = response{answer.StatusCode, must(json.Marshal(headers))}
	return r.give(must(io.ReadAll(answer.Body)))
}
