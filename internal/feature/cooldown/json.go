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

func (s *scanner) check(err error) error {
	if err == nil {
		s.source.N = maxItem
		return nil
	} else if s.source.N == 0 {
		return errTooLarge
	}
	return errMalformed
}

// decode leaves out a field of the wrong type, as old releases have all sorts.
func (s *scanner) decode(into any) error {
	err := s.Decode(into)
	if _, isOfType := errors.AsType[*json.UnmarshalTypeError](err); isOfType {
		err = nil
	}
	return s.check(err)
}

type measured int64

func (m *measured) UnmarshalJSON(data []byte) error {
	*m = measured(len(data))
	return nil
}

// skip returns where the next value is.
func (s *scanner) skip() (span, error) {
	var size measured
	err := s.decode(&size)
	return span{s.InputOffset() - int64(size), s.InputOffset()}, err
}

func (s *scanner) ignore() error {
	_, err := s.skip()
	return err
}

// within calls item until the object or the list ends. It takes null for an empty one.
func (s *scanner) within(opening json.Delim, item func() error) error {
	token, err := s.Token()
	if err != nil || token == nil {
		return s.check(err)
	} else if token != opening {
		return errMalformed
	}
	for count := 0; s.More(); count++ {
		if count == maxReleases {
			return errTooLarge
		} else if err := item(); err != nil {
			return err
		}
	}
	_, err = s.Token()
	return s.check(err)
}

// members has visit read each value of an object.
func (s *scanner) members(visit func(key string) error) error {
	return s.within('{', func() error {
		key, err := s.Token()
		if err != nil {
			return s.check(err)
		} else if len(key.(string)) > 1<<10 {
			return errTooLarge
		}
		return visit(key.(string))
	})
}

// whole is members for the document itself. A key that comes twice is refused, as clients differ on which counts.
func (s *scanner) whole(visit func(key string) error) error {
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

// member is one that is passed on as it is.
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

// members writes those that stay, with commas between, and says whether there was one.
func (o *output) members(from *document, all []member, stays func(string) bool) (wroteAny bool) {
	for _, m := range all {
		if stays != nil && !stays(m.key) {
			continue
		} else if wroteAny {
			o.text(",")
		}
		o.json(m.key)
		o.text(":")
		o.copy(from, m.span)
		wroteAny = true
	}
	return wroteAny
}
