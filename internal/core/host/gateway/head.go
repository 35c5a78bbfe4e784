package gateway

import (
	"bufio"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// head is the start of an HTTP/1 request. net/http's parser will not do: it
// drops the Host header of a request for a full URL, and respells the others.
type head struct {
	method, target, version string
	fields                  []field
	// length is that of the body, or chunked.
	length int64
}

type field struct{ name, value string }

const chunked = -1

const (
	errHead      = malformed("a malformed HTTP request")
	errLargeHead = malformed("an HTTP request whose head is over 64 KiB")
)

// readLine keeps the line's end.
func readLine(r *bufio.Reader, limit int) (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = r.ReadSlice('\n')
		if line = append(line, part...); len(line) > limit {
			return nil, errLargeHead
		}
	}
	return line, err
}

func withoutEnd(line []byte) string {
	return strings.TrimSuffix(strings.TrimSuffix(string(line), "\n"), "\r")
}

// readHead refuses whatever two servers could read differently.
func readHead(firstLine []byte, r *bufio.Reader) (h *head, err error) {
	if len(firstLine) > maxHandshake {
		return nil, errLargeHead
	}
	words := strings.Split(withoutEnd(firstLine), " ")
	if len(words) != 3 || !httpguts.ValidHeaderFieldName(words[0]) || (words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0") ||
		words[1] == "" || strings.ContainsFunc(words[1], func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, errHead
	}
	h = &head{method: words[0], target: words[1], version: words[2]}
	if h.fields, err = readFields(r, maxHandshake-len(firstLine)); err != nil {
		return nil, err
	}
	lengths, codings := slices.Compact(h.values("Content-Length")), h.values("Transfer-Encoding")
	switch {
	case len(lengths)+len(codings) > 1 || len(h.values("Host")) > 1:
		return nil, errHead
	case len(codings) == 1:
		if h.length = chunked; !strings.EqualFold(codings[0], "chunked") || h.version != "HTTP/1.1" {
			return nil, errHead
		}
	case len(lengths) == 1:
		length, err := strconv.ParseUint(lengths[0], 10, 62)
		if h.length = int64(length); err != nil {
			return nil, errHead
		}
	}
	return h, nil
}

func readFields(r *bufio.Reader, room int) (fields []field, err error) {
	for {
		line, err := readLine(r, room)
		if room -= len(line); err != nil || withoutEnd(line) == "" {
			return fields, err
		}
		name, value, found := strings.Cut(withoutEnd(line), ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errHead
		}
		fields = append(fields, field{name, strings.Trim(value, " \t")})
	}
}

func (h *head) values(name string) (values []string) {
	for _, f := range h.fields {
		if strings.EqualFold(f.name, name) {
			values = append(values, f.value)
		}
	}
	return values
}

func (h *head) drop(name string) {
	h.fields = slices.DeleteFunc(h.fields, func(f field) bool { return strings.EqualFold(f.name, name) })
}

func (h *head) firstLine() []byte {
	return []byte(h.method + " " + h.target + " " + h.version + "\r\n")
}

// appendFields ends them with the empty line.
func appendFields(data []byte, fields []field) []byte {
	for _, f := range fields {
		data = append(append(append(append(data, f.name...), ": "...), f.value...), "\r\n"...)
	}
	return append(data, "\r\n"...)
}

// splitTarget returns the parts of a full URL or of a CONNECT's target. A path has no authority.
func (h *head) splitTarget() (scheme, authority, rest string) {
	if h.target[0] == '/' || h.target == "*" {
		return "", "", h.target
	}
	scheme, rest, found := strings.Cut(h.target, "://")
	if !found || h.method == "CONNECT" || !httpguts.ValidHeaderFieldName(scheme) {
		return "", h.target, ""
	}
	end := strings.IndexAny(rest+"/", "/?#")
	if end == 0 {
		return "", h.target, ""
	}
	return strings.ToLower(scheme), rest[:end], "/" + strings.TrimPrefix(rest[end:], "/")
}
