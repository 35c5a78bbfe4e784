package transfer

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// The files in a run's incoming folder. Once the intent is stored, a crash cannot lose the changes.
const (
	spoolFile  = "contents"
	intentFile = "intent"
)

// step takes one path from one state to another.
type step struct {
	path    string
	was, to state
	// The content is at offset in the spool.
	modified, offset, size int64
	// isPrivate says that the path is in the sandbox's home, where nothing is protected.
	isPrivate bool
	// isTracked says that a local branch had the path as the step leaves it, before any step was taken.
	isTracked bool
	// isContested says that the host had changed the path too, before any step was taken.
	isContested bool
}

func (s step) content(spool *os.File) io.Reader { return io.NewSectionReader(spool, s.offset, s.size) }

func (s step) record() record {
	return record{verb: put, mode: s.to.mode, modified: s.modified, size: s.size, path: s.path}
}

// intent is all that it takes to apply the changes.
type intent struct {
	rules []link.Rule
	steps []step
}

// These are stored, so none may change.
const (
	intentHead = "cordon incoming 1\n"
	ruleLine   = "rule %s %q %q %q\n"
	stepLine   = "step %o %s %o %s %d %d %d %t %t %t %q\n"
)

func (in intent) marshal() []byte {
	data := []byte(intentHead)
	for _, r := range in.rules {
		data = fmt.Appendf(data, ruleLine, r.Kind, r.Path, r.Glob, r.Text)
	}
	for _, s := range in.steps {
		data = fmt.Appendf(data, stepLine,
			s.was.mode, hex.EncodeToString(s.was.digest[:]), s.to.mode, hex.EncodeToString(s.to.digest[:]),
			s.modified, s.offset, s.size, s.isPrivate, s.isTracked, s.isContested, s.path)
	}
	return data
}

func parseIntent(data []byte) (in intent, err error) {
	lines, isKnown := bytes.CutPrefix(data, []byte(intentHead))
	if !isKnown {
		return in, errors.New("another version of Cordon has stored them")
	}
	for line := range strings.Lines(string(lines)) {
		if strings.HasPrefix(line, "rule ") {
			var r link.Rule
			var kind string
			_, err = fmt.Sscanf(line, ruleLine, &kind, &r.Path, &r.Glob, &r.Text)
			r.Kind = link.RuleKindNamed(kind)
			in.rules = append(in.rules, r)
		} else {
			var s step
			s, err = parseStep(line)
			in.steps = append(in.steps, s)
		}
		if err != nil {
			return intent{}, fmt.Errorf("their list is damaged: %w", err)
		}
	}
	return in, nil
}

func parseStep(line string) (s step, err error) {
	var digests [2]string
	_, err = fmt.Sscanf(line, stepLine, &s.was.mode, &digests[0], &s.to.mode, &digests[1],
		&s.modified, &s.offset, &s.size, &s.isPrivate, &s.isTracked, &s.isContested, &s.path)
	for i, into := range []*state{&s.was, &s.to} {
		digest, hexErr := hex.DecodeString(digests[i])
		err = errors.Join(err, hexErr)
		copy(into.digest[:], digest)
	}
	r := s.record()
	if !s.to.exists() {
		r.verb = remove
	}
	return s, errors.Join(err, r.check())
}
