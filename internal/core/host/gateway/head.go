package gateway

import (
	"bufio"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
)

// head is the start of an HTTP/1 request. net/http's parser will not do: it
// drops the Host header of a request for a full URL, and respells the others.
type head struct {
	method, target, version string
	fields                  []field
	// length is the size of the body, or chunked.
	length int64
}

type field struct{ name, value string }

const chunked = -1

const errMalformedHead = wire.MalformedError("a malformed HTTP request")

// readHead reads the fields that follow a request's first line. It refuses whatever two servers could read differently.
func readHead(requestLine []byte, r *bufio.Reader) (h *head, err error) {
	if len(requestLine) > wire.MaxHandshake {
		return nil, wire.ErrTooLong
	}
	words := strings.Split(wire.TrimLineEnd(requestLine), " ")
	if len(words) != 3 {
		return nil, errMalformedHead
	}
	h = &head{method: words[0], target: words[1], version: words[2]}
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
	if !httpguts.ValidHeaderFieldName(h.method) || h.target == "" || strings.ContainsFunc(h.target, isControl) ||
		(h.version != "HTTP/1.1" && h.version != "HTTP/1.0") {
		return nil, errMalformedHead
	}
	if h.fields, err = readFields(r, wire.MaxHandshake-len(requestLine)); err != nil {
		return nil, err
	}
	lengths := slices.Compact(h.values("Content-Length"))
	codings := h.values("Transfer-Encoding")
	switch {
	case len(lengths)+len(codings) > 1 || len(h.values("Host")) > 1:
		return nil, errMalformedHead
	case len(codings) == 1:
		if !strings.EqualFold(codings[0], "chunked") || h.version != "HTTP/1.1" {
			return nil, errMalformedHead
		}
		h.length = chunked
	case len(lengths) == 1:
		length, err := strconv.ParseUint(lengths[0], 10, 62)
		if err != nil {
			return nil, errMalformedHead
		}
		h.length = int64(length)
	}
	return h, nil
}

// readFields reads up to the empty line, and at most limit bytes.
func readFields(r *bufio.Reader, limit int) (fields []field, err error) {
	for {
		line, err := wire.ReadLine(r, limit)
		limit -= len(line)
		text := wire.TrimLineEnd(line)
		if err != nil || text == "" {
			return fields, err
		}
		name, value, found := strings.Cut(text, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errMalformedHead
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

// makeDirect turns a request to a proxy, for a full URL, into the request that the server expects.
func (h *head) makeDirect() {
	_, authority, rest := h.splitTarget()
	h.target = rest
	h.drop("Proxy-Connection")
	h.drop("Proxy-Authorization")
	if len(h.values("Host")) == 0 {
		h.fields = append(h.fields, field{"Host", authority})
	}
}

func (h *head) requestLine() []byte {
	return []byte(h.method + " " + h.target + " " + h.version + "\r\n")
}

// appendFields appends the fields, and the empty line that ends them.
func appendFields(data []byte, fields []field) []byte {
	for _, f := range fields {
		data = append(data, f.name+": "+f.value+"\r\n"...)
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
