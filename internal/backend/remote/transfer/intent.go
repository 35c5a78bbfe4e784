package transfer

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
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
	// sequencer has the notes for JudgeGitSince. It is nil if no step is in the state of a rebase.
	sequencer []string
}

// noteSequencer must precede the first step.
func (in *intent) noteSequencer() {
	isInSequencer := func(s step) bool {
		return slices.ContainsFunc([]string{"/rebase-", "/sequencer/"}, func(folder string) bool {
			return strings.Contains(strings.ToLower(s.path), folder)
		})
	}
	if in.sequencer == nil && slices.ContainsFunc(in.steps, isInSequencer) {
		in.sequencer = protect.New(in.rules, "").GitNotes()
	}
}

// These are stored, so none may change. The second flag of a step is no longer used.
const (
	intentHead = "cordon incoming 1\n"
	ruleLine   = "rule %s %q %q %q\n"
	noteLine   = "note %q\n"
	stepLine   = "step %o %s %o %s %d %d %d %t %t %t %q\n"
)

func (in intent) marshal() []byte {
	data := []byte(intentHead)
	for _, r := range in.rules {
		data = fmt.Appendf(data, ruleLine, r.Kind, r.Path, r.Glob, r.Text)
	}
	for _, note := range in.sequencer {
		data = fmt.Appendf(data, noteLine, note)
	}
	for _, s := range in.steps {
		data = fmt.Appendf(data, stepLine,
			s.was.mode, hex.EncodeToString(s.was.digest[:]), s.to.mode, hex.EncodeToString(s.to.digest[:]),
			s.modified, s.offset, s.size, s.isPrivate, false, s.isContested, s.path)
	}
	return data
}

func parseIntent(data []byte) (in intent, err error) {
	lines, isKnown := bytes.CutPrefix(data, []byte(intentHead))
	if !isKnown {
		return in, errors.New("another version of Cordon has stored them")
	}
	for line := range strings.Lines(string(lines)) {
		switch head, _, _ := strings.Cut(line, " "); head {
		case "rule":
			var r link.Rule
			var kind string
			_, err = fmt.Sscanf(line, ruleLine, &kind, &r.Path, &r.Glob, &r.Text)
			r.Kind = link.RuleKindNamed(kind)
			in.rules = append(in.rules, r)
		case "note":
			var note string
			_, err = fmt.Sscanf(line, noteLine, &note)
			in.sequencer = append(in.sequencer, note)
		default:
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
		&s.modified, &s.offset, &s.size, &s.isPrivate, new(bool), &s.isContested, &s.path)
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
