// Package gitconfig reads git's config files without running git, which would act on a hostile repository's
// settings and cost a process.
//
// parse.go parses one file, load.go follows includes, and edit.go changes a file. safe.go and inert.go say which
// settings a sandbox may write, and named.go finds the files that settings make git run. push.go finds the addresses
// that a bare `git push` uses, and url.go the servers at them. tree.go keeps included files apart, and
// roles.go says what each of the user's settings needs in order to work in a sandbox.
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

// ParseExact is Parse, and also reports whether the file is so plain that git must read it the same way. Only then
// can a check of the settings be trusted, as an odd file could hide a setting from this parser.
func ParseExact(data []byte) (settings []Setting, exact bool) {
	exact = scan(normalize(data), func(s Setting, _, _ int) { settings = append(settings, s) })
	return settings, exact
}

func normalize(data []byte) string {
	return strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
}

// scan visits each setting, with the offsets of its name and of the end of its last line.
func scan(text string, visit func(s Setting, start, end int)) (exact bool) {
	size := len(text)
	exact = !strings.ContainsAny(text, "\x00\r")
	section := ""
	for text = strings.TrimLeft(text, " \t\r\n"); text != ""; text = strings.TrimLeft(text, " \t\r\n") {
		var valid bool
		if text[0] == '[' {
			section, text, valid = parseSection(text[1:])
			exact = exact && valid
			continue
		}
		start := size - len(text)
		rest := strings.TrimLeft(text, nameCharacters)
		key := section + "." + strings.ToLower(text[:len(text)-len(rest)])
		named := len(rest) < len(text)
		isComment := text[0] == '#' || text[0] == ';'
		isValidKey := named && section != "" && text[0] >= 'A' // a name must start with a letter
		exact = exact && (isComment || isValidKey)
		rest = strings.TrimLeft(rest, " \t")
		switch {
		case named && strings.HasPrefix(rest, "="):
			var value string
			value, text, valid = parseValue(rest[1:])
			visit(Setting{key, value}, start, size-len(text))
			exact = exact && valid
			continue
		case named:
			visit(Setting{key, "true"}, start, size-len(rest))
			exact = exact && (rest == "" || rest[0] == '\n')
		}
		_, text, _ = strings.Cut(rest, "\n")
	}
	return exact
}

const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

// parseSection reads a section's header, from after its "[". valid says that git would read it the same way.
func parseSection(text string) (section, rest string, valid bool) {
	rest = strings.TrimLeft(text, nameCharacters+".")
	name := []byte(strings.ToLower(text[:len(text)-len(rest)]))
	valid = len(name) > 0 && (strings.HasPrefix(rest, "]") || strings.HasPrefix(rest, ` "`))
	rest, quoted := strings.CutPrefix(strings.TrimLeft(rest, " \t"), `"`)
	if quoted {
		name = append(name, '.')
		for ; rest != "" && rest[0] != '"' && rest[0] != '\n'; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			name = append(name, rest[0])
			valid = valid && rest[0] != '\n'
		}
		valid = valid && strings.HasPrefix(rest, `"]`)
	}
	return string(name), strings.TrimPrefix(strings.TrimPrefix(rest, `"`), "]"), valid
}

// parseValue reads a value, from after its "=" to the end of the line. valid says that git would read it the same way.
func parseValue(text string) (value, rest string, valid bool) {
	var out []byte
	valid = true
	kept := 0 // the length of out without its trailing white space
	var quoted, comment bool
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
				valid = false
			}
		default:
			out = append(out, c)
			valid = valid && c != '\\'
		}
		kept = len(out)
	}
	return string(out[:kept]), text, valid && !quoted
}

// Format writes settings as a config file.
func Format(settings []Setting) []byte {
	var out []byte
	for _, s := range settings {
		name := s.Key[strings.LastIndexByte(s.Key, '.')+1:]
		out = append(out, header(s.Section())+"\n\t"+name+" = "+quote(s.Value)+"\n"...)
	}
	return out
}
