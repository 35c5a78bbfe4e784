package cordon

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Leak is something that looks like a token or a private key. It holds no part of the secret itself.
type Leak struct {
	// Kind names the issuer, such as "github", or is "private-key".
	Kind string `json:"kind"`
	Line int    `json:"line"`
	// Fingerprint is the start of the token's SHA-256, in hex.
	Fingerprint string `json:"fingerprint"`
	// Stream is "stdout", "stderr" or "terminal", if the leak was in a command's output.
	Stream string `json:"stream,omitempty"`
}

func (l Leak) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s line %d: %s, fingerprint %s", l.Stream, l.Line, l.Kind, l.Fingerprint))
}

func newLeak(leak secret.Leak) Leak {
	return Leak{Kind: leak.Kind, Line: leak.Line, Fingerprint: leak.Fingerprint}
}

// Scan reads r to its end, in constant memory, and calls found for each token
// of a known shape, also in base64, hex or a URL.
func Scan(r io.Reader, found func(Leak)) error {
	scanner := secret.NewScanner(func(leak secret.Leak) { found(newLeak(leak)) })
	defer scanner.Close()
	_, err := io.Copy(scanner, r)
	return err
}

// Scrubber knows the user's secrets. It is safe for concurrent use.
type Scrubber struct{ known *secret.Replacer }

// Scrubber gathers the values in the store, in this process's variables and in the
// workspace's untracked .env files. more, which may be nil, adds values by their labels.
// A value shorter than four bytes is ignored.
func (p *Policy) Scrubber(more map[string]string) (*Scrubber, error) {
	known, err := credentials.Known(p.loaded())
	if err != nil {
		return nil, startError(err)
	}
	for _, label := range slices.Sorted(maps.Keys(more)) {
		known.Add(label, more[label])
	}
	return &Scrubber{known.Replacer()}, nil
}

// Writer returns a writer that passes text on to w with each known value replaced by [redacted:LABEL], also where the
// value is in base64, hex or a URL. It holds back the last word until the word ends, or until Close. Close leaves w
// open.
func (s *Scrubber) Writer(w io.Writer) io.WriteCloser { return s.known.Writer(w) }

// Check is for text that is about to leave, such as a reply or a URL. It returns a
// *BlockedError if the text holds a known value, or anything that Scan would find.
func (s *Scrubber) Check(text string) error {
	what := "text that holds a known secret"
	if leaks := secret.Leaks(text); len(leaks) > 0 {
		what = "text that holds a secret, at " + newLeak(leaks[0]).String()
	} else if s.known.Text(text) == text {
		return nil
	}
	return &BlockedError{Block{Category: "secret", What: what, Hint: "leave it out"}}
}
