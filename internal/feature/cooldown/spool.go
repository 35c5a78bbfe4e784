package cooldown

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
)

const (
	maxListing = 256 << 20
	// maxItem bounds one release's part of a listing. Only one such part is in memory at a time.
	maxItem     = 16 << 20
	maxReleases = 200_000
	maxInMemory = 256 << 10
)

var errTooLarge = errors.New("its listing is over a limit: 256 MiB, 200,000 releases, or 16 MiB for one")

// spool holds bytes in memory while they are few, and then in an unlinked temporary file.
type spool struct {
	memory []byte
	file   *os.File
	size   int64
}

func (s *spool) Write(data []byte) (_ int, err error) {
	if s.size += int64(len(data)); s.size > maxListing {
		return 0, errTooLarge
	}
	if s.size <= maxInMemory {
		s.memory = append(s.memory, data...)
		return len(data), nil
	}
	if s.file == nil {
		//nolint:forbidigo // it makes a new file with O_EXCL, and only the descriptor is used
		if s.file, err = os.CreateTemp("", "cordon-listing"); err != nil {
			return 0, err
		}
		_, err = s.file.Write(s.memory)
		s.memory = nil
		//nolint:forbidigo // the name is new and random, and unlink does not follow a link that was put there
		if err := errors.Join(err, os.Remove(s.file.Name())); err != nil {
			return 0, err
		}
	}
	return s.file.Write(data)
}

// span is a part of a spool.
type span struct{ start, end int64 }

func (s *spool) part(at span) *io.SectionReader {
	if s.file != nil {
		return io.NewSectionReader(s.file, at.start, at.end-at.start)
	}
	return io.NewSectionReader(bytes.NewReader(s.memory), at.start, at.end-at.start)
}

func (s *spool) all() *io.SectionReader { return s.part(span{0, s.size}) }

func (s *spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}

// eachToken calls visit for each piece that split finds.
func (s *spool) eachToken(split bufio.SplitFunc, visit func(piece []byte) error) error {
	pieces := bufio.NewScanner(s.all())
	pieces.Buffer(nil, maxItem)
	pieces.Split(split)
	for pieces.Scan() {
		if err := visit(pieces.Bytes()); err != nil {
			return err
		}
	}
	if errors.Is(pieces.Err(), bufio.ErrTooLong) {
		return errTooLarge
	}
	return pieces.Err()
}

// add adds a release. Of one that is listed twice it keeps the later time, and an unknown time counts as latest.
func (all releases) add(version string, r release) error {
	before, isListed := all[version]
	if isListed && (before.published.IsZero() || (!r.published.IsZero() && before.published.After(r.published))) {
		return nil
	}
	if len(all) >= maxReleases || len(version)+len(r.url)+len(r.sha256) > 4<<10 {
		return errTooLarge
	}
	all[version] = r
	return nil
}

// output is a listing as the client gets it. An error in writing is reported later, by response.
type output struct {
	*bufio.Writer
	spool  *spool
	header http.Header
	done   func()
}

func newOutput(contentType string, done func()) *output {
	held := new(spool)
	// A client must not cache it: a hidden release clears in time, and another run may have another window.
	header := http.Header{"Content-Type": {contentType}, "Cache-Control": {"no-cache"}}
	return &output{bufio.NewWriterSize(held, 32<<10), held, header, done}
}

func (o *output) text(pieces ...string) {
	for _, piece := range pieces {
		_, _ = o.WriteString(piece)
	}
}

func (o *output) copy(from *document, at span) { _, _ = o.ReadFrom(from.part(at)) }

func (o *output) Close() {
	o.spool.Close()
	o.done()
}

type outputBody struct {
	io.Reader
	out *output
}

func (b outputBody) Close() error {
	b.out.Close()
	return nil
}

func (o *output) response(request *http.Request) (*http.Response, error) {
	if err := o.Flush(); err != nil {
		o.Close()
		return nil, err
	}
	response := newResponse(request, http.StatusOK, outputBody{o.spool.all(), o}, o.spool.size)
	for name, values := range o.header {
		response.Header[name] = values
	}
	return response, nil
}

func newResponse(request *http.Request, status int, body io.ReadCloser, size int64) *http.Response {
	if request.Body != nil {
		_ = request.Body.Close()
	}
	if request.Method == http.MethodHead {
		_ = body.Close()
		body = http.NoBody
	}
	return &http.Response{
		Status:        strconv.Itoa(status) + " " + http.StatusText(status),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header{"Content-Length": {strconv.FormatInt(size, 10)}},
		Body:          body,
		ContentLength: size,
		Request:       request,
	}
}
