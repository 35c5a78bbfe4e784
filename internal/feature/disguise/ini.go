package disguise

import (
	"strings"

	"github.com/cordon/cordon/internal/feature/secret"
)

// dialect is a format with a name and a value on each line.
type dialect struct {
	separators, commentMarks string
	hasSections, hasQuotes   bool
	// A value goes on in lines that are indented further, or after a backslash.
	continuesByIndent, continuesByBackslash bool
}

func readNpmrc(text string) ([]field, bool) {
	return dialect{separators: "=", commentMarks: "#;", hasSections: true, hasQuotes: true}.read(text), true
}

func readYarnrc(text string) ([]field, bool) {
	return dialect{separators: " \t", commentMarks: "#", hasQuotes: true}.read(text), true
}

func readINI(text string) ([]field, bool) {
	return dialect{separators: "=:", commentMarks: "#;", hasSections: true, continuesByIndent: true}.read(text), true
}

func readProperties(text string) ([]field, bool) {
	return dialect{separators: "=: \t", commentMarks: "#!", continuesByBackslash: true}.read(text), true
}

func (d dialect) read(text string) (fields []field) {
	section := ""
	var sections []string
	for start, end := 0, 0; start < len(text); start = end + 1 {
		end = lineEnd(text, start)
		line := fieldAt(label, text, start, end)
		switch {
		case line.value == "" || strings.Contains(d.commentMarks, line.value[:1]):
			continue
		case d.hasSections && line.value[0] == '[' && strings.HasSuffix(line.value, "]"):
			section = digest(line.value)
			line.isOdd = line.start > start // not every tool takes it for a header
			fields = append(fields, line)
		default:
			end = d.valueEnd(text, line.start-start, end)
			fields = append(fields, d.setting(text, line, end, section)...)
		}
		for len(sections) < len(fields) {
			sections = append(sections, section)
		}
	}
	bindToSections(fields, sections)
	return fields
}

// valueEnd finds the end of a setting's last line, given that of its first.
func (d dialect) valueEnd(text string, indent, end int) int {
	for d.continuesByBackslash && end < len(text) && (end-len(strings.TrimRight(text[:end], `\`)))%2 == 1 {
		end = lineEnd(text, end+1)
	}
	for last := end; d.continuesByIndent && last < len(text); {
		start := last + 1
		last = lineEnd(text, start)
		line := fieldAt(label, text, start, last)
		if line.value == "" || strings.Contains(d.commentMarks, line.value[:1]) {
			continue
		}
		if line.start-start <= indent {
			break
		}
		end = last
	}
	return end
}

func (d dialect) setting(text string, line field, end int, section string) []field {
	cut := indexAnyOrEnd(text[:line.end], line.start, d.separators)
	if cut == line.end {
		// npm takes a name alone for a flag, but it may as well be the rest of a secret.
		f := fieldAt(opaque, text, line.start, end)
		if consistsOf(f.value, "abcdefghijklmnopqrstuvwxyz-") && strings.Contains(f.value, "-") {
			f.kind = label
		}
		f.isOdd = strings.ContainsAny(f.value, `["\`)
		return []field{f}
	}
	name := fieldAt(label, text, line.start, cut)
	name.unquote()
	name.isOdd = strings.HasPrefix(name.value, "[") || strings.ContainsAny(name.value, `\$"';#`)
	value := strings.TrimLeft(text[cut:end], " \t")
	if value != "" && strings.Contains(d.separators, value[:1]) {
		value = value[1:]
	}
	f := fieldAt(setting, text, end-len(value), end)
	if d.hasQuotes {
		f.unquote()
	}
	f.name, f.key = name.value, digest(section, name.value)
	f.isIndivisible = d.continuesByBackslash && strings.Contains(f.value, "\n")
	if consistsOf(f.value, "=") && secret.LooksSecret(name.value) {
		return []field{fieldAt(opaque, text, line.start, end)} // a stray line of base64
	}
	return []field{name, f}
}

// bindToSections gives each value the addresses in its section and in configparser's defaults as its destination.
// A URL and a key of npm's name their own server, so only the way there counts for them.
func bindToSections(fields []field, sections []string) {
	addresses := map[string][]string{}
	var ways []string
	for i, f := range fields {
		switch {
		case f.kind != setting:
		case namesWay(f.name):
			ways = append(ways, digest(f.key, f.value))
		case namesAddress(f.name) && !strings.HasPrefix(f.name, "@"):
			addresses[sections[i]] = append(addresses[sections[i]], f.key+f.value)
		}
	}
	digests := map[string]string{}
	for section, all := range addresses {
		digests[section] = digest(all...)
	}
	way, defaults := digest(ways...), digests[digest("[DEFAULT]")]
	for i, f := range fields {
		fields[i].destination = way
		isURL := strings.Contains(f.value, "://") && !namesSecret(f.name)
		if !isURL && !strings.HasPrefix(f.name, "//") {
			fields[i].destination += digests[sections[i]] + defaults
		}
	}
}
