package secret

import (
	"bytes"
	"io"
)

// lineWriter holds back an unfinished line, whatever is in it.
type lineWriter struct {
	to       io.Writer
	replacer *Replacer
	held     []byte
}

// ByLine is Writer for values that the writing side must not learn. What a Writer
// holds back would tell one who can read the output whether a guess starts a value.
func (r *Replacer) ByLine(to io.Writer) io.WriteCloser { return &lineWriter{to: to, replacer: r} }

func (l *lineWriter) Write(data []byte) (int, error) {
	const longest = 1 << 20
	end := bytes.LastIndexAny(data, "\r\n") + 1
	if end == 0 && len(l.held) >= longest {
		end = len(data)
	}
	var err error
	if end > 0 {
		l.held = append(l.held, data[:end]...)
		err = l.Close()
	}
	l.held = append(l.held, data[end:]...)
	return len(data), err
}

// Close writes what was held back. The writer can be used again.
func (l *lineWriter) Close() (err error) {
	if out, _ := l.replacer.replace(nil, l.held, true); len(out) > 0 {
		_, err = l.to.Write(out)
	}
	l.held = l.held[:0]
	return err
}
