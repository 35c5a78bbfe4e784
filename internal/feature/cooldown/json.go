package cooldown

import (
	"encoding/json"
	"errors"
	"io"
)

// scanner walks a JSON document, with one value in memory at a time.
type scanner struct {
	*json.Decoder
	source *io.LimitedReader
}

func newScanner(d *document) *scanner {
	source := &io.LimitedReader{R: d.all(), N: maxItem}
	return &scanner{json.NewDecoder(source), source}
}

// check renews the allowance of bytes after each value, or says why reading it failed.
func (s *scanner) check(err error) error {
	if err == nil {
		s.source.N = maxItem
		return nil
	}
	if s.source.N == 0 {
		return errTooLarge
	}
	return errMalformed
}

// decode skips a field of the wrong type, as old releases' metadata has many such fields.
func (s *scanner) decode(into any) error {
	err := s.Decode(into)
	if _, isOfType := errors.AsType[*json.UnmarshalTypeError](err); isOfType {
		err = nil
	}
	return s.check(err)
}

type valueSize int64

func (m *valueSize) UnmarshalJSON(data []byte) error {
	*m = valueSize(len(data))
	return nil
}

// skip passes over the next value, and returns its place in the document.
func (s *scanner) skip() (span, error) {
	var size valueSize
	err := s.decode(&size)
	return span{s.InputOffset() - int64(size), s.InputOffset()}, err
}

func (s *scanner) ignore() error {
	_, err := s.skip()
	return err
}

// each calls item until the object or the list ends. It treats null as empty.
func (s *scanner) each(opening json.Delim, item func() error) error {
	token, err := s.Token()
	if err != nil || token == nil {
		return s.check(err)
	}
	if token != opening {
		return errMalformed
	}
	for count := 0; s.More(); count++ {
		if count == maxReleases {
			return errTooLarge
		}
		if err := item(); err != nil {
			return err
		}
	}
	_, err = s.Token()
	return s.check(err)
}

// members calls visit for each key of an object. visit must read the value.
func (s *scanner) members(visit func(key string) error) error {
	return s.each('{', func() error {
		key, err := s.Token()
		if err != nil {
			return s.check(err)
		}
		if len(key.(string)) > 1<<10 {
			return errTooLarge
		}
		return visit(key.(string))
	})
}

// document is members for the document itself. A key that comes twice is refused, as clients differ on which counts.
func (s *scanner) document(visit func(key string) error) error {
	seen := map[string]bool{}
	err := s.members(func(key string) error {
		if seen[key] {
			return errMalformed
		}
		seen[key] = true
		return visit(key)
	})
	if _, after := s.Token(); err == nil && (!errors.Is(after, io.EOF) || len(seen) == 0) {
		return errMalformed
	}
	return err
}

// member is a member of an object, whose value is copied to the output unchanged.
type member struct {
	key string
	span
}

func (s *scanner) keep(into *[]member, key string) error {
	at, err := s.skip()
	*into = append(*into, member{key, at})
	return err
}

func (o *output) json(value any) {
	data, _ := json.Marshal(value)
	_, _ = o.Write(data)
}

// members writes the members to keep (all, if keeps is nil) with commas between. It reports whether it wrote any.
func (o *output) members(from *document, all []member, keeps func(string) bool) (wroteAny bool) {
	for _, m := range all {
		if keeps != nil && !keeps(m.key) {
			continue
		}
		if wroteAny {
			o.text(",")
		}
		o.json(m.key)
		o.text(":")
		o.copy(from, m.span)
		wroteAny = true
	}
	return wroteAny
}
