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
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	var settings []Setting
	section := ""
	for text = strings.TrimLeft(text, " \t\r\n"); text != ""; text = strings.TrimLeft(text, " \t\r\n") {
		if text[0] == '[' {
			section, text = parseSection(text[1:])
			continue
		}
		rest := strings.TrimLeft(text, nameCharacters)
		key := section + "." + strings.ToLower(text[:len(text)-len(rest)])
		named := len(rest) < len(text)
		rest = strings.TrimLeft(rest, " \t")
		switch {
		case named && strings.HasPrefix(rest, "="):
			var value string
			value, text = parseValue(rest[1:])
			settings = append(settings, Setting{key, value})
			continue
		case named:
			settings = append(settings, Setting{key, "true"})
		}
		_, text, _ = strings.Cut(rest, "\n")
	}
	return settings
}

const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

func parseSection(text string) (section, rest string) {
	rest = strings.TrimLeft(text, nameCharacters+".")
	name := []byte(strings.ToLower(text[:len(text)-len(rest)]))
	rest, quoted := strings.CutPrefix(strings.TrimLeft(rest, " \t"), `"`)
	if quoted {
		name = append(name, '.')
		for ; rest != "" && rest[0] != '"' && rest[0] != '\n'; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			name = append(name, rest[0])
		}
	}
	return string(name), strings.TrimPrefix(strings.TrimPrefix(rest, `"`), "]")
}

func parseValue(text string) (value, rest string) {
	var out []byte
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
			}
		default:
			out = append(out, c)
		}
		kept = len(out)
	}
	return string(out[:kept]), text
}

// Format writes settings as a config file. Their keys must have no subsection.
func Format(settings []Setting) []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var out []byte
	for _, setting := range settings {
		section, name, _ := strings.Cut(setting.Key, ".")
		out = append(out, "["+section+"]\n\t"+name+` = "`...)
		if strings.ContainsAny(setting.Value, "\\\"\n") {
			setting.Value = escape.Replace(setting.Value)
		}
		out = append(out, setting.Value+"\"\n"...)
	}
	return out
}
