package intercept

// These scanners find the named values in a body of any size, in bounded space. They accept more than the formats do,
// as servers do too.

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strings"
)

// field is a named text. parent is the name of the JSON object that holds it, or "" at the top.
type field struct{ parent, name, value string }

// maxField is how much of a name or value is kept. What is cut off is too long to be a key of the user's.
const maxField = 16 << 10

var errUnreadable = errors.New("servers differ on how to read it")

// unescape decodes a form's text, and leaves a faulty escape as it is.
func unescape(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b == '+' {
			b = ' '
		} else if b == '%' && i+2 < len(text) {
			if decoded, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				b = decoded[0]
				i += 2
			}
		}
		out.WriteByte(b)
	}
	return out.String()
}

// scanForm reads a query or a URL-encoded body. Some servers split one at semicolons too.
func scanForm(from io.ByteReader, visit func(field) error) error {
	var pair []byte
	for {
		b, err := from.ReadByte()
		if err == nil && b != '&' && b != ';' {
			if len(pair) < maxField && (len(pair) > 0 || b != ' ' && b != '+') {
				pair = append(pair, b)
			}
			continue
		}
		name, value, _ := strings.Cut(string(pair), "=")
		pair = pair[:0]
		if refusal := visit(field{name: unescape(name), value: unescape(value)}); refusal != nil {
			return refusal
		}
		if err != nil {
			return ignoreEOF(err)
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// scanJSON visits each string in the first value of a stream. A string in a list has the list's name.
func scanJSON(from io.ByteReader, visit func(field) error) error {
	const maxDepth = 1000
	var open []field // the parent and name from before each open bracket
	var current field
	var text []byte
	isPending := false // text holds a string, and the next mark says whether that is a name
	for {
		b, err := from.ReadByte()
		switch {
		case err != nil:
			return ignoreEOF(err)
		case b == ' ' || b == '\t' || b == '\r' || b == '\n':
			continue
		case isPending && b == ':':
			current.name = unquote(text)
			current.name = current.name[:min(len(current.name), maxField/16)]
		case isPending:
			if err := visit(field{current.parent, current.name, unquote(text)}); err != nil {
				return err
			}
		}
		isPending = b == '"'
		switch b {
		case '"':
			if text, err = readString(from, text[:0]); err != nil {
				return ignoreEOF(err)
			}
		case '{', '[':
			if open = append(open, current); len(open) > maxDepth {
				return errUnreadable
			}
			if b == '{' {
				current = field{parent: cmp.Or(current.name, current.parent)}
			}
		case '}', ']':
			if len(open) <= 1 {
				return nil
			}
			current, open = open[len(open)-1], open[:len(open)-1]
		case '/', '\'', '#', 0: // a comment, another kind of string, or UTF-16
			return errUnreadable
		}
	}
}

// readString appends a string up to its closing quote, with its escapes.
func readString(from io.ByteReader, text []byte) ([]byte, error) {
	for isEscaped := false; ; {
		b, err := from.ReadByte()
		if err != nil || (b == '"' && !isEscaped) {
			return text, err
		}
		isEscaped = b == '\\' && !isEscaped
		if len(text) < maxField {
			text = append(text, b)
		}
	}
}

func unquote(raw []byte) string {
	text := string(raw)
	if strings.Contains(text, `\`) {
		_ = json.Unmarshal([]byte(`"`+text+`"`), &text) // a string that was cut keeps its escapes
	}
	return text
}

// scanMultipart visits the parts that are not files.
func scanMultipart(from io.Reader, boundary string, visit func(field) error) error {
	parts := multipart.NewReader(from, boundary)
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the last boundary is missing
			return nil
		} else if err != nil {
			return errUnreadable
		}
		_, parameters, err := mime.ParseMediaType(cmp.Or(part.Header.Get("Content-Disposition"), "inline"))
		if err != nil {
			return errUnreadable
		}
		if parameters["filename"] != "" {
			continue
		}
		value, _ := io.ReadAll(io.LimitReader(part, maxField)) // an error comes again with the next part
		if err := visit(field{name: parameters["name"], value: string(value)}); err != nil {
			return err
		}
	}
}

// scanBody picks the scanner. Many servers read JSON whatever its declared type, and a form if there is none.
func scanBody(from io.Reader, contentType string, visit func(field) error) error {
	buffered := bufio.NewReaderSize(from, copyBufferSize)
	kind := strings.ToLower(contentType)
	if strings.HasPrefix(kind, "multipart/") {
		_, parameters, _ := mime.ParseMediaType(contentType)
		return scanMultipart(buffered, parameters["boundary"], visit)
	}
	first, _ := buffered.Peek(1)
	for bytes.ContainsAny(first, " \t\r\n") {
		_, _ = buffered.Discard(1)
		first, _ = buffered.Peek(1)
	}
	isForm := kind == "" || strings.Contains(kind, "urlencoded")
	switch isObject := string(first) == "{"; {
	case isForm && isObject:
		return scanAsBoth(buffered, visit)
	case isForm:
		return scanForm(buffered, visit)
	case isObject || strings.Contains(kind, "json"):
		return scanJSON(buffered, visit)
	}
	return nil
}

// scanAsBoth is for JSON that is declared as a form, which is what curl -d sends. A server may read it as either.
func scanAsBoth(from io.Reader, visit func(field) error) error {
	start, err := io.ReadAll(io.LimitReader(from, maxBuffered))
	if err != nil {
		return err
	}
	asJSON := scanJSON(strings.NewReader(string(start)), visit)
	if asJSON != nil && !errors.Is(asJSON, errUnreadable) {
		return asJSON
	}
	asForm := scanForm(bufio.NewReader(io.MultiReader(strings.NewReader(string(start)), from)), func(f field) error {
		if strings.ContainsAny(f.name, `{}"`) {
			return nil // a piece of the JSON
		}
		return visit(f)
	})
	if asForm == nil && len(start) == maxBuffered {
		return errUnreadable
	}
	return cmp.Or(asForm, asJSON)
}
