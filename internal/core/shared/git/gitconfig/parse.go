// Package gitconfig reads git's config files without running git, which
// would act on a hostile repository's settings and cost a process.
package gitconfig

import (
	"strings"
)

// Setting is one assignment. Key is in git's canonical spelling: section and
// name in lower case, any subsection as written.
type Setting struct{ Key, Value string }

// Parse returns a file's settings in order. It skips what git would reject.
func Parse(data []byte) []Setting {
	settings, _ := ParseExact(data)
	return settings
}

// ParseExact is Parse, and also reports whether the file is so plain that git
// must read it the same way.
func ParseExact(data []byte) (settings []Setting, exact bool) {
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	exact = !strings.ContainsAny(text, "\x00\r")
	section := ""
	for text = strings.TrimLeft(text, " \t\r\n"); text != ""; text = strings.TrimLeft(text, " \t\r\n") {
		var whole bool
		if text[0] == '[' {
			section, text, whole = parseSection(text[1:])
			exact = exact && whole
			continue
		}
		rest := strings.TrimLeft(text, nameCharacters)
		key := section + "." + strings.ToLower(text[:len(text)-len(rest)])
		named := len(rest) < len(text)
		exact = exact && (text[0] == '#' || text[0] == ';' || (named && section != "" && text[0] >= 'A'))
		rest = strings.TrimLeft(rest, " \t")
		switch {
		case named && strings.HasPrefix(rest, "="):
			var value string
			value, text, whole = parseValue(rest[1:])
			settings, exact = append(settings, Setting{key, value}), exact && whole
			continue
		case named:
			settings, exact = append(settings, Setting{key, "true"}), exact && (rest == "" || rest[0] == '\n')
		}
		_, text, _ = strings.Cut(rest, "\n")
	}
	return settings, exact
}

const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

func parseSection(text string) (section, rest string, whole bool) {
	rest = strings.TrimLeft(text, nameCharacters+".")
	name := []byte(strings.ToLower(text[:len(text)-len(rest)]))
	whole = len(name) > 0 && (strings.HasPrefix(rest, "]") || strings.HasPrefix(rest, ` "`))
	rest, quoted := strings.CutPrefix(strings.TrimLeft(rest, " \t"), `"`)
	if quoted {
		name = append(name, '.')
		for ; rest != "" && rest[0] != '"' && rest[0] != '\n'; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			name, whole = append(name, rest[0]), whole && rest[0] != '\n'
		}
		whole = whole && strings.HasPrefix(rest, `"]`)
	}
	return string(name), strings.TrimPrefix(strings.TrimPrefix(rest, `"`), "]"), whole
}

func parseValue(text string) (value, rest string, whole bool) {
	var out []byte
	whole = true
	kept, quoted, comment := 0, false, false
	for ; text != "" && text[0] != '\n'; text = text[1:] {
		switch c := text[0]; {
		case comment:
			continue
		case !quoted && (c == '#' || c == ';'):
			comment = true
			continue
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\' && len(text) > 1:
			text = text[1:]
			if i := strings.IndexByte(`ntb\"`, text[0]); i >= 0 {
				out = append(out, "\n\t\b\\\""[i])
			} else if text[0] != '\n' {
				whole = false
			}
		default:
			out, whole = append(out, c), whole && c != '\\'
		}
		kept = len(out)
	}
	return string(out[:kept]), text, whole && !quoted
}

// Format writes settings as a config file.
func Format(settings []Setting) []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var out []byte
	for _, setting := range settings {
		section, name, _ := strings.Cut(setting.Key, ".")
		if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
			section, name = section+` "`+escape.Replace(name[:dot])+`"`, name[dot+1:]
		}
		out = append(out, "["+section+"]\n\t"+name+` = "`...)
		if strings.ContainsAny(setting.Value, "\\\"\n") {
			setting.Value = escape.Replace(setting.Value)
		}
		out = append(out, setting.Value+"\"\n"...)
	}
	return out
}
