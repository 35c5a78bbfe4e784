package intercept

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/cordon/cordon/internal/core/host/gateway"
)

// maxBuffered is the largest body that is checked before any of its request is sent.
const maxBuffered = 64 << 10

// checkBody checks a small body at once. A larger one, or a stream, is checked on its way, and is cut off before its
// end if it holds a foreign key.
func (k *keyCheck) checkBody(r *http.Request) error {
	header, body := r.Header.Clone(), r.Body
	r.Trailer = nil // a server could take one for a header
	if r.ContentLength == 0 {
		k.isClean.Store(k.mayIssue())
		return nil
	}
	if r.ContentLength > 0 && r.ContentLength <= maxBuffered {
		data, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		r.Body = io.NopCloser(bytes.NewReader(data))
		return k.scan(bytes.NewReader(data), header)
	}
	checked, toServer := io.Pipe()
	r.Body = checked
	go func() {
		lagging := &laggingReader{from: body, to: toServer}
		err := k.scan(lagging, header)
		if err == nil {
			err = lagging.finish()
		}
		toServer.CloseWithError(err)
	}()
	return nil
}

func (k *keyCheck) scan(raw io.Reader, header http.Header) error {
	isSeen := false
	contentType := strings.ToLower(strings.Join(header.Values("Content-Type"), ","))
	body, err := decode(raw, strings.ToLower(strings.Join(header.Values("Content-Encoding"), ",")))
	if len(header.Values("Content-Type")) > 1 {
		err = errUnreadable
	}
	if err == nil {
		err = scanBody(body, header.Get("Content-Type"), func(f field) error {
			isSeen = true
			return k.checkField(f)
		})
	}
	lagging, isStream := raw.(*laggingReader)
	// A file that is uploaded with our key may hold anything, but what claims to have fields must be readable.
	claimsFields := strings.Contains(contentType, "json") || strings.Contains(contentType, "form-data") ||
		len(header.Values("Content-Type")) > 1
	switch {
	case gateway.IsBlocked(err):
		return err
	case isStream && ignoreEOF(lagging.err) != nil:
		return lagging.err
	case err != nil && !k.hasKey, errors.Is(err, errUnreadable) && claimsFields:
		return k.block("a body that cannot be checked for somebody else's key, for "+k.target.String(),
			"send well-formed JSON or a form, plain or in gzip")
	}
	isOpaque := !isSeen && k.endpoint == tokenEndpoint && !strings.Contains(contentType, "json")
	k.isClean.Store(err == nil && k.mayIssue() && !isOpaque)
	return nil
}

// laggingReader passes on what is read from it, but for the latest piece. So the server cannot have a whole body until
// its reader has finished with it.
type laggingReader struct {
	from io.Reader
	to   io.Writer
	held []byte
	err  error
}

func (l *laggingReader) Read(buffer []byte) (size int, err error) {
	if l.err != nil {
		return 0, l.err
	}
	size, l.err = l.from.Read(buffer)
	if size > 0 {
		if _, err := l.to.Write(l.held); err != nil {
			l.err = err
		}
		l.held = append(l.held[:0], buffer[:size]...)
	}
	return size, l.err
}

// finish passes on all the rest.
func (l *laggingReader) finish() error {
	if err := ignoreEOF(l.err); err != nil {
		return err
	}
	_, err := io.Copy(l.to, io.MultiReader(bytes.NewReader(l.held), l.from))
	return err
}
