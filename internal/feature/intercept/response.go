package intercept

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

// responseCleaner takes real values out of one response, in case the server echoes them.
type responseCleaner struct {
	http.ResponseWriter
	replacers []*secret.Replacer
	// isChecked means that the response must be readable even with no replacer, to learn what it issues.
	isChecked bool
}

func (c *responseCleaner) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// WriteHeader cleans the headers of early responses too, such as 103, which clean does not see.
func (c *responseCleaner) WriteHeader(status int) {
	c.cleanHeader(c.Header())
	c.ResponseWriter.WriteHeader(status)
}

func (c *responseCleaner) cleanText(text string) string {
	for _, replacer := range c.replacers {
		text = replacer.Text(text)
	}
	return text
}

func (c *responseCleaner) cleanHeader(header http.Header) {
	for name, values := range header {
		// net/http has changed the case of the name, so it is compared in lower case.
		if lower := strings.ToLower(name); c.cleanText(lower) != lower {
			delete(header, name)
		}
		for i := range values {
			values[i] = c.cleanText(values[i])
		}
	}
}

// askForCheckable changes a request so that the server sends only what can be checked.
func (c *responseCleaner) askForCheckable(request http.Header) {
	if len(c.replacers) == 0 && !c.isChecked {
		return
	}
	request.Del("Sec-Websocket-Extensions")
	request.Del("Grpc-Accept-Encoding")
	// A value could be fetched in parts that are too short to recognise.
	request.Del("Range")
	request.Del("If-Range")
	if strings.Contains(request.Get("Accept-Encoding"), "gzip") {
		request.Set("Accept-Encoding", "gzip")
	} else {
		request.Set("Accept-Encoding", "identity")
	}
}

var errEncoding = errors.New("it is compressed in a way that was not asked for, " +
	"so it cannot be checked for the credential")

func (c *responseCleaner) clean(response *http.Response) (err error) {
	if len(c.replacers) == 0 && !c.isChecked {
		return nil
	}
	c.cleanHeader(response.Header)
	c.cleanHeader(response.Trailer)
	conn, isUpgraded := response.Body.(io.ReadWriteCloser)
	if isUpgraded && response.StatusCode == http.StatusSwitchingProtocols {
		isWebSocket := strings.EqualFold(response.Header.Get("Upgrade"), "websocket")
		if !isWebSocket || response.Header.Get("Sec-Websocket-Extensions") != "" {
			return errEncoding
		}
		response.Status = "" // the server's own text could hold a real value
		response.Body = cleanWebSocket(conn, c.replacers)
		return nil
	}
	if response.Request.Method == http.MethodHead || response.ContentLength == 0 ||
		response.StatusCode == http.StatusNotModified {
		return nil
	}
	var body io.Reader = response.Body
	codings := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ","))
	for _, coding := range slices.Backward(strings.Split(codings, ",")) {
		if body, err = decode(body, strings.TrimSpace(coding)); err != nil {
			return err
		}
	}
	for _, replacer := range c.replacers {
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
			// Servers differ on whether deflate data has zlib's header.
			buffered := bufio.NewReader(body)
			if start, _ := buffered.Peek(2); isZlibHeader(start) {
				return zlib.NewReader(buffered)
			}
			return flate.NewReader(buffered), nil
		}}, nil
	}
	return nil, errEncoding
}

func isZlibHeader(start []byte) bool {
	return len(start) == 2 && start[0]&15 == 8 && (int(start[0])<<8|int(start[1]))%31 == 0
}

// lazyReader opens a decompressor at the first read. Opening one reads from the body, which would delay the headers.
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
