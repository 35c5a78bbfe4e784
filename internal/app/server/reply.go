package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon"
)

const (
	maxJSON = 4 << 20
	// maxBody bounds a file, and one piece of input.
	maxBody = 32 << 20
	// stallLimit is how long a client may take over a body, or over one write to it.
	stallLimit = time.Minute
)

// failure is an error with its HTTP status.
type failure struct {
	status int
	error
}

func failf(status int, format string, args ...any) error {
	return &failure{status, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	if failed, ok := errors.AsType[*failure](err); ok {
		return failed.status
	}
	_, isOfPath := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, cordon.ErrRefused), errors.Is(err, fs.ErrPermission):
		return http.StatusForbidden
	case errors.Is(err, cordon.ErrUnavailable):
		return http.StatusServiceUnavailable
	case errors.Is(err, cordon.ErrConfig):
		return http.StatusBadRequest
	case errors.Is(err, fs.ErrNotExist):
		return http.StatusNotFound
	case isOfPath && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EIO):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func replyError(w http.ResponseWriter, err error) {
	body := struct {
		Error string        `json:"error"`
		Block *cordon.Block `json:"block,omitempty"`
	}{Error: err.Error()}
	if blocked, ok := errors.AsType[*cordon.BlockedError](err); ok {
		body.Error = blocked.Error()
		body.Block = &blocked.Block
	}
	_ = reply(w, statusOf(err), body)
}

// reply sends a JSON answer. It returns nil, as there is nobody to tell of a failed write.
//
//nolint:unparam // the result lets a handler end with this call
func reply(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(deadlineWriter{w}).Encode(body)
	return nil
}

// deadlineWriter gives up on a client that has stopped reading.
type deadlineWriter struct{ w http.ResponseWriter }

func (d deadlineWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(stallLimit))
	return d.w.Write(data)
}

// push sends data at once.
func push(w http.ResponseWriter, data []byte) error {
	if _, err := (deadlineWriter{w}).Write(data); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

func readBody(w http.ResponseWriter, r *request, limit int64) ([]byte, error) {
	tooLarge := failf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d MiB", limit>>20)
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(stallLimit))
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, isOver := errors.AsType[*http.MaxBytesError](err); isOver {
		return nil, tooLarge
	}
	if err != nil {
		return nil, failf(http.StatusBadRequest, "the body did not arrive whole: %v", err)
	}
	return data, control.SetReadDeadline(time.Time{})
}

// readJSON treats an empty body as {}. An unknown field is an error, as it may be a misspelt restriction.
func readJSON(w http.ResponseWriter, r *request, into any) error {
	data, err := readBody(w, r, maxJSON)
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); err != nil || len(data) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be a JSON %s", strings.TrimSpace("the body's "+wrong.Field), wrong.Value)
	} else if err == nil && decoder.InputOffset() < int64(len(data)) {
		err = errors.New("something follows the JSON object")
	}
	if err != nil {
		problem := strings.TrimPrefix(err.Error(), "json: ")
		return failf(http.StatusBadRequest, "%s; /v1/openapi.yaml describes the body", problem)
	}
	return nil
}
