package gateway

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/feature/secret"
)

// answer takes the real values out of one response, where a server reflects them.
type answer struct {
	http.ResponseWriter
	replacers []*secret.Replacer
}

func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

// WriteHeader also gets the early responses, such as 103.
func (a *answer) WriteHeader(status int) {
	a.cleanHeader(a.Header())
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) cleanText(text string) string {
	for _, replacer := range a.replacers {
		text = replacer.Text(text)
	}
	return text
}

func (a *answer) cleanHeader(header http.Header) {
	for name, values := range header {
		// A name has lost its case on the way.
		if lower := strings.ToLower(name); a.cleanText(lower) != lower {
			delete(header, name)
		}
		for i := range values {
			values[i] = a.cleanText(values[i])
		}
	}
}

// prepare has the server send only what can be checked.
func (a *answer) prepare(request http.Header) {
	if len(a.replacers) == 0 {
		return
	}
	request.Del("Sec-Websocket-Extensions")
	request.Del("Grpc-Accept-Encoding")
	// A value could be fetched in parts that are too short to know.
	request.Del("Range")
	request.Del("If-Range")
	if strings.Contains(request.Get("Accept-Encoding"), "gzip") {
		request.Set("Accept-Encoding", "gzip")
	} else {
		request.Set("Accept-Encoding", "identity")
	}
}

var errEncoding = errors.New("it is compressed in a way that was not asked for, so it cannot be checked for the credential")

func (a *answer) clean(response *http.Response) (err error) {
	if len(a.replacers) == 0 {
		return nil
	}
	a.cleanHeader(response.Header)
	a.cleanHeader(response.Trailer)
	if conn, isUpgraded := response.Body.(io.ReadWriteCloser); isUpgraded && response.StatusCode == http.StatusSwitchingProtocols {
		if response.Header.Get("Sec-Websocket-Extensions") != "" || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") {
			return errEncoding
		}
		response.Status, response.Body = "", cleanFrames(conn, a.replacers)
		return nil
	} else if response.Request.Method == http.MethodHead || response.ContentLength == 0 || response.StatusCode == http.StatusNotModified {
		return nil
	}
	var body io.Reader = response.Body
	for _, coding := range slices.Backward(strings.Split(strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ",")), ",")) {
		if body, err = decode(body, strings.TrimSpace(coding)); err != nil {
			return err
		}
	}
	for _, replacer := range a.replacers {
		body = replacer.Reader(body)
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return nil
}

func decode(body io.Reader, coding string) (io.Reader, error) {
	switch coding {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		return &lazyReader{open: func() (io.Reader, error) { return gzip.NewReader(body) }}, nil
	case "deflate":
		return &lazyReader{open: func() (io.Reader, error) {
			// Servers differ on whether it has zlib's header.
			buffered := bufio.NewReader(body)
			if start, _ := buffered.Peek(2); len(start) == 2 && start[0]&15 == 8 && (int(start[0])<<8|int(start[1]))%31 == 0 {
				return zlib.NewReader(buffered)
			}
			return flate.NewReader(buffered), nil
		}}, nil
	}
	return nil, errEncoding
}

// lazyReader keeps the head of a response from waiting for its body.
type lazyReader struct {
	open   func() (io.Reader, error)
	reader io.Reader
	err    error
}

func (l *lazyReader) Read(buffer []byte) (int, error) {
	if l.open != nil {
		l.reader, l.err = l.open()
		l.open = nil
	}
	if l.err != nil {
		return 0, l.err
	}
	return l.reader.Read(buffer)
}
