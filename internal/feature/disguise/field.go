package disguise

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"unicode"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// kind says how a field is judged.
type kind uint8

const (
	// setting is judged by its name and its shape.
	setting kind = iota
	// credential is a secret, whatever its name.
	credential
	// opaque is text that is not understood. It is hidden whole.
	opaque
	// label is a key, a header, or a value that is known to name something. Only a login or a known kind of token in it
	// is a secret, as names often look random.
	label
	// comment is a line of the text between other fields.
	comment
	// public holds no secret.
	public
)

// field is a piece of a file.
type field struct {
	kind kind
	// start and end include any quotes, whose sizes are opening and closing.
	start, end, opening, closing int
	// value has no quotes or escapes.
	name, value string
	// key finds the field again in an edited file. destination stands for all else that decides where a tool sends it.
	key, destination string
	// isOdd means that tools may differ on where the field ends, and so on what the fields after it mean.
	isOdd bool
	// isNumber means that only a number can take the value's place, and isIndivisible that no part of it can go alone.
	isNumber, isIndivisible bool
	// escape makes a stand-in with an & in it fit the format.
	escape func(string) string
	// parts are the secrets in value, in order.
	parts []part
}

// part is a secret in a field's value, and its placeholder.
type part struct {
	start, end int
	shown      string
	// isGuess means that it is hidden only because the file has other secrets.
	isGuess bool
}

func (f *field) isWhole() bool {
	return len(f.parts) == 1 && f.parts[0].start == 0 && f.parts[0].end == len(f.value)
}

// fieldAt makes a field of text[start:end], without the white space around it.
func fieldAt(kind kind, text string, start, end int) field {
	start = end - len(strings.TrimLeftFunc(text[start:end], unicode.IsSpace))
	value := strings.TrimRightFunc(text[start:end], unicode.IsSpace)
	return field{kind: kind, start: start, end: start + len(value), value: value}
}

// unquote takes one pair of quotes off the value, if it has them.
func (f *field) unquote() {
	if last := len(f.value) - 1; last > 0 && isQuote(f.value[0]) && f.value[last] == f.value[0] {
		f.value, f.opening, f.closing = f.value[1:last], 1, 1
	}
}

func isQuote(b byte) bool { return b == '"' || b == '\'' || b == '`' }

// lineEnd returns the offset of the first newline from an offset on, or else of the text's end.
func lineEnd(text string, from int) int { return indexOrEnd(text, from, "\n") }

func indexOrEnd(text string, from int, sought string) int {
	if i := strings.Index(text[from:], sought); i >= 0 {
		return from + i
	}
	return len(text)
}

// digest keeps keys and destinations short, however deep or long a file is.
func digest(texts ...string) string {
	var all []byte
	for _, text := range texts {
		all = append(binary.AppendUvarint(all, uint64(len(text))), text...)
	}
	sum := sha256.Sum256(all)
	return string(sum[:])
}

// reader returns the fields of a text whose lines end in "\n". What it leaves out is read as comments.
type reader func(text string) (fields []field, ok bool)

var readers = [...]reader{
	paths.DotenvFormat: readDotenv, paths.GitConfigFormat: readGitConfig, paths.ShellFormat: readShell,
	paths.NpmrcFormat: readNpmrc, paths.YarnrcFormat: readYarnrc, paths.INIFormat: readINI,
	paths.PropertiesFormat: readProperties, paths.NetrcFormat: readNetrc, paths.PgpassFormat: readPgpass,
	paths.URLListFormat: readURLs, paths.HCLFormat: readHCL, paths.JSONFormat: readJSON, paths.TOMLFormat: readTOML,
	paths.YAMLFormat: readYAML, paths.XMLFormat: readXML, paths.KeyFormat: readKeys,
}

// document is a file that has been read and judged.
type document struct {
	encoding encoding
	text     string
	fields   []field
	// oddities stands for all that tools may read in different ways.
	oddities string
	// mayBeKnown means that whoever has edited the file may have seen its secrets.
	mayBeKnown bool
}

func read(format paths.Format, data []byte, standIn StandIn) *document {
	doc := new(document)
	doc.text, doc.encoding = decode(data)
	if strings.TrimSpace(doc.text) == "" || (format == paths.KeyFormat && isPublicBinary(data)) {
		return doc
	}
	text, offsetOf := withNewlines(doc.text)
	fields, ok := readFields(format, text)
	if !ok && isPlainlyHarmless(format, text) {
		fields = nil
	} else if !ok {
		fields = []field{fieldAt(opaque, text, 0, len(text))}
		fields[0].name = "the whole file"
	}
	var oddities []string
	if strings.Count(doc.text, "\r") > strings.Count(doc.text, "\r\n") {
		oddities = append(oddities, doc.text) // only some tools end a line there
	}
	for i := range fields {
		f := &fields[i]
		f.start, f.end = offsetOf(f.start), offsetOf(f.end)
		f.judge(doc.text[f.start+f.opening:f.end-f.closing], standIn)
		if f.isOdd {
			oddities = append(oddities, f.value)
		}
	}
	if format == paths.DotenvFormat || format == paths.ShellFormat {
		guessInComments(fields)
	}
	doc.fields, doc.oddities = fields, digest(oddities...)
	return doc
}

// readFields returns fields that are in order and do not overlap.
func readFields(format paths.Format, text string) (all []field, ok bool) {
	if int(format) >= len(readers) || readers[format] == nil || strings.Contains(text, "\x00") {
		return nil, false
	}
	fields, ok := readers[format](text)
	if !ok {
		return nil, false
	}
	slices.SortStableFunc(fields, func(a, b field) int { return cmp.Compare(a.start, b.start) })
	done := 0
	for _, f := range fields {
		if f.start == f.end {
			continue
		}
		if f.start < done || f.end > len(text) || f.start+f.opening > f.end-f.closing {
			return nil, false
		}
		all = append(appendComments(all, text[:f.start], done), f)
		done = f.end
	}
	return appendComments(all, text, done), true
}

// appendComments makes a field of each line from an offset on, without the marks that it starts with.
func appendComments(fields []field, text string, from int) []field {
	isInKey := false
	for end := 0; from < len(text); from = end + 1 {
		end = lineEnd(text, from)
		words := strings.TrimLeft(text[from:end], " \t#;/*!,:=[]{}()")
		if words == "" {
			continue
		}
		f := fieldAt(comment, text, end-len(words), end)
		f.key = "#"
		switch {
		case strings.Contains(words, "-----END"):
			isInKey = false
		case strings.Contains(words, "-----BEGIN"):
			isInKey = strings.Contains(words, "PRIVATE")
		case isInKey:
			f.kind = opaque
		}
		fields = append(fields, f)
	}
	return fields
}
