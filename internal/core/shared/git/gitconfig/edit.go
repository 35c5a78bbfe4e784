package gitconfig

import (
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// ErrNotPlain is for a file that git might read in another way than this package does.
var ErrNotPlain = errors.New("it is not plain git config; check it with `git config --list --file`")

// Values holds each key's values, in order. The order of different keys means nothing to git.
type Values map[string][]string

// ValuesOf groups settings by their key.
func ValuesOf(settings []Setting) Values {
	values := Values{}
	for _, s := range settings {
		values[s.Key] = append(values[s.Key], s.Value)
	}
	return values
}

// Section returns the key without its last name.
func (s Setting) Section() string { return s.Key[:max(strings.LastIndexByte(s.Key, '.'), 0)] }

// Changes returns the settings to remove from base, and then to add to it, to get those of data.
func Changes(base, data []byte) (removed, added []Setting) { return Diff(Parse(base), Parse(data)) }

// Diff is Changes for files that have been parsed.
func Diff(before, after []Setting) (removed, added []Setting) {
	wanted, kept := ValuesOf(after), map[string]int{}
	for _, s := range before {
		if values := wanted[s.Key]; kept[s.Key] < len(values) && values[kept[s.Key]] == s.Value {
			kept[s.Key]++
		} else {
			removed = append(removed, s)
		}
	}
	for _, s := range after {
		kept[s.Key]--
		if kept[s.Key] < 0 {
			added = append(added, s)
		}
	}
	return removed, added
}

// Apply makes in current the changes that turned base into data. It keeps current's comments and other settings.
// Where both have changed a key that has one value, data wins.
func Apply(current, base, data []byte) ([]byte, error) {
	after, exact := ParseExact(data)
	if !exact {
		return nil, ErrNotPlain
	}
	before := Parse(base)
	removed, added := Diff(before, after)
	was, wanted, now := ValuesOf(before), ValuesOf(after), ValuesOf(Parse(current))
	var keys []string
	merged := Values{}
	for _, s := range slices.Concat(added, removed) {
		if _, isDone := merged[s.Key]; !isDone {
			keys = append(keys, s.Key)
			merged[s.Key] = merge(s.Key, now[s.Key], was[s.Key], wanted[s.Key])
		}
	}
	return Set(current, keys, merged)
}

// merge is a three-way merge of one key's values.
func merge(key string, now, was, wanted []string) []string {
	isSingle := len(now) <= 1 && len(was) <= 1 && len(wanted) == 1 && !isList(key)
	if isSingle || slices.Equal(now, was) {
		return wanted
	}
	merged := slices.DeleteFunc(slices.Clone(now), func(value string) bool {
		return slices.Contains(was, value) && !slices.Contains(wanted, value)
	})
	for _, value := range wanted {
		if !slices.Contains(was, value) && !slices.Contains(merged, value) {
			merged = append(merged, value)
		}
	}
	return merged
}

// isList reports whether git uses each of a key's values, and not only the last.
func isList(key string) bool {
	pattern, _ := Setting{Key: key}.Split()
	const lists = `include.path includeif.*.path remote.*.fetch remote.*.push credential.helper credential.*.helper
		url.*.insteadof url.*.pushinsteadof http.extraheader http.*.extraheader hook.*.event submodule.active`
	return wordlist.Has(lists, pattern)
}

// Set gives each of the keys exactly the values that it has in values, and leaves the rest of the file alone. As with
// git, a new value goes to the end of its section.
func Set(file []byte, keys []string, values Values) ([]byte, error) {
	text := normalize(file)
	sectionEnds := map[string]int{}
	if !scan(text, func(s Setting, _, end int) { sectionEnds[s.Section()] = end }) {
		return nil, ErrNotPlain
	}
	var sections []string
	missing, keysIn := Values{}, map[string][]string{}
	for _, key := range keys {
		if _, isRepeated := missing[key]; !isRepeated {
			section := Setting{Key: key}.Section()
			sections = append(sections, section)
			missing[key] = values[key]
			keysIn[section] = append(keysIn[section], key)
		}
	}
	var out []byte
	copied := 0
	scan(text, func(s Setting, start, end int) {
		wanted, isSet := missing[s.Key]
		switch {
		case !isSet:
			out = append(out, text[copied:end]...)
		case len(wanted) > 0 && wanted[0] == s.Value:
			out = append(out, text[copied:end]...)
			missing[s.Key] = wanted[1:]
		default:
			out = append(out, strings.TrimSuffix(strings.TrimRight(text[copied:start], " \t"), "\n")...)
		}
		copied = end
		if sectionEnds[s.Section()] == end {
			out = append(out, takeLines(keysIn[s.Section()], missing)...)
		}
	})
	out = append(out, text[copied:]...)
	for _, section := range sections {
		if lines := takeLines(keysIn[section], missing); lines != "" {
			out = append(endLine(out), header(section)+lines+"\n"...)
		}
	}
	return out, nil
}

// takeLines formats the missing values of some keys, and removes them from missing. Each line starts with a newline.
func takeLines(keys []string, missing Values) string {
	var lines strings.Builder
	for _, key := range keys {
		for _, value := range missing[key] {
			lines.WriteString("\n\t" + key[strings.LastIndexByte(key, '.')+1:] + " = " + quoteIfNeeded(value))
		}
		missing[key] = nil
	}
	return lines.String()
}

// endLine ends a file's last line, also one that a backslash has continued.
func endLine(file []byte) []byte {
	text := string(file[max(len(file)-2, 0):])
	if text == "" || (strings.HasSuffix(text, "\n") && text != "\\\n") {
		return file
	}
	return append(file, '\n')
}

func header(section string) string {
	if name, subsection, found := strings.Cut(section, "."); found {
		return "[" + name + " " + quote(subsection) + "]"
	}
	return "[" + section + "]"
}

func quoteIfNeeded(value string) string {
	if strings.ContainsAny(value, "\\\"\n\t#;") || strings.TrimSpace(value) != value {
		return quote(value)
	}
	return value
}

func quote(text string) string {
	if strings.ContainsAny(text, "\\\"\n") {
		text = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text)
	}
	return `"` + text + `"`
}
