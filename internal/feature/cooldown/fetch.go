package cooldown

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	maxRedirects = 5
	fetchTimeout = 5 * time.Minute
)

var errMalformed = errors.New("its listing is malformed")

// droppedHeaders would keep the server from sending a whole listing. After a 304, for example, the client would use a
// copy that was never filtered.
var droppedHeaders = []string{
	"Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since",
	"Upgrade", "Connection",
}

// statusError is an answer other than 200.
type statusError struct {
	*http.Response
	body []byte
}

func (e *statusError) Error() string { return fmt.Sprint("the registry answers ", e.StatusCode) }

func (e *statusError) isNotFound() bool {
	return e.StatusCode == http.StatusNotFound || e.StatusCode == http.StatusGone
}

// isLastingStatus is true for an answer that asking again would not change, unlike 429 or a server's error.
func isLastingStatus(err error) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.StatusCode < http.StatusTooManyRequests
}

func (e *statusError) response(request *http.Request) *http.Response {
	response := newResponse(request, e.StatusCode, io.NopCloser(bytes.NewReader(e.body)), int64(len(e.body)))
	for _, name := range []string{"Content-Type", "Www-Authenticate", "Retry-After"} {
		if values := e.Header[name]; values != nil {
			response.Header[name] = values
		}
	}
	return response
}

// document is the complete body of a response.
type document struct {
	spool
	contentType string
	// url is where the redirects ended.
	url *url.URL
}

// fetch downloads a document, and follows redirects. It sends the client's headers, which may hold a login, only to the
// server that the client addressed.
func (x *exchange) fetch(address *url.URL, accept string) (*document, error) {
	ctx, cancel := context.WithTimeout(x.request.Context(), fetchTimeout)
	defer cancel()
	for redirects := 0; ; redirects++ {
		target, err := targetOf(address)
		if err != nil {
			return nil, errMalformed
		}
		header := http.Header{"User-Agent": {"cordon"}}
		if target == x.target && address.Scheme == x.request.URL.Scheme {
			header = x.request.Header.Clone()
		}
		for _, name := range droppedHeaders {
			header.Del(name)
		}
		header.Set("Accept", accept)
		header.Set("Accept-Encoding", "gzip")
		host := strings.TrimSuffix(target.String(), usualPort(address))
		request := &http.Request{Method: http.MethodGet, URL: address, Host: host, Header: header}
		response, err := x.send(request.WithContext(ctx), target)
		if err != nil {
			return nil, err
		}
		location := response.Header.Get("Location")
		next, err := address.Parse(location)
		if err != nil || response.StatusCode/100 != 3 || location == "" || redirects == maxRedirects {
			return readDocument(response, address)
		}
		_ = response.Body.Close()
		next.User = nil
		address = next
	}
}

func usualPort(address *url.URL) string {
	return map[string]string{"http": ":80", "https": ":443"}[address.Scheme]
}

func readDocument(response *http.Response, address *url.URL) (d *document, err error) {
	defer response.Body.Close()
	var body io.Reader = response.Body
	if strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		if body, err = gzip.NewReader(body); err != nil {
			body = strings.NewReader("")
		}
	}
	if response.StatusCode != http.StatusOK {
		start, _ := io.ReadAll(io.LimitReader(body, 16<<10))
		return nil, &statusError{response, start}
	}
	if err != nil {
		return nil, errMalformed
	}
	d = &document{contentType: response.Header.Get("Content-Type"), url: address}
	if _, err := io.Copy(&d.spool, body); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// list fetches a listing, and has parse read it.
func (x *exchange) list(address *url.URL, accept string, parse func(*listing) error) (*listing, error) {
	source, err := x.fetch(address, accept)
	if err != nil {
		return nil, err
	}
	l := &listing{releases: releases{}, source: source}
	if err := parse(l); err != nil {
		source.Close()
		return nil, err
	}
	return l, nil
}

// scan fetches a JSON object that is only read, and calls member for each of its members.
func (x *exchange) scan(address *url.URL, member func(s *scanner, key string) error) error {
	source, err := x.fetch(address, "application/json")
	if err != nil {
		return err
	}
	defer source.Close()
	s := newScanner(source)
	return s.document(func(key string) error { return member(s, key) })
}

// addTimes fills in the times that a listing lacks, from the registry's web API. Without such an API, they stay
// unknown.
func (l *listing) addTimes(ask func(found func(version, published string)) error) error {
	isNeeded := false
	for _, r := range l.releases {
		isNeeded = isNeeded || r.published.IsZero()
	}
	if !isNeeded {
		return nil
	}
	err := ask(func(version, published string) {
		if r, isListed := l.releases[version]; isListed && r.published.IsZero() {
			r.published = parseTime(published)
			l.releases[version] = r
		}
	})
	if isLastingStatus(err) || errors.Is(err, errMalformed) {
		return nil
	}
	return err
}
