package cordon

import (
	"errors"
	"io"

	"github.com/cordon/cordon/internal/feature/sanitize"
)

// Sanitizer drops what a model or a terminal would act on and a person would not see: zero-width,
// bidi, tag, soft-hyphen, variation and control characters, and terminal escapes. Odd spaces and
// line ends become plain ones, and invalid UTF-8 becomes U+FFFD. The zero value is ready to use.
type Sanitizer struct {
	// Strict also drops the joiners and selectors that emoji, Persian and Indic scripts need.
	Strict bool
	// Markdown also strips HTML comments and remote images, for text that is stored or rendered.
	Markdown bool
}

// Text returns clean text.
func (s Sanitizer) Text(text string) string {
	if s.Markdown {
		return string(sanitize.Markdown([]byte(text), s.Strict))
	}
	return string(sanitize.Clean([]byte(text), s.Strict))
}

// Name returns a clean file name or path, on one line. Cleaning never makes it lead further up than name does.
func (s Sanitizer) Name(name string) string { return sanitize.Name(name, s.Strict) }

// Copy cleans a stream, in constant memory. Under Markdown it must first read all of it, up to 64 MiB.
func (s Sanitizer) Copy(w io.Writer, r io.Reader) error {
	if !s.Markdown {
		return sanitize.Copy(w, r, s.Strict)
	}
	const limit = 64 << 20
	text, err := io.ReadAll(io.LimitReader(r, limit+1))
	if len(text) > limit {
		return errors.New("the text is over the limit of 64 MiB for Markdown; split it up")
	}
	if err == nil {
		_, err = w.Write(sanitize.Markdown(text, s.Strict))
	}
	return err
}
