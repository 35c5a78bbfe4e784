package seatbelt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file is a model of sandbox-exec and the kernel, from what others have published of them.
// It shares no code with the package.

// node is an atom, a string with its quotes, or a list.
type node struct {
	word  string
	items []node
}

var lexeme = regexp.MustCompile(`;[^\n]*|[()]|#?"[^"\\]*"|[^\s()"]+|\S`)

func read(text string) []node {
	stack := [][]node{nil}
	for _, word := range lexeme.FindAllString(text, -1) {
		top := len(stack) - 1
		switch {
		case word[0] == ';':
		case word == "(":
			stack = append(stack, nil)
		case word == ")":
			stack = append(stack[:top-1], append(stack[top-1], node{items: stack[top]}))
		default:
			stack[top] = append(stack[top], node{word: word})
		}
	}
	if len(stack) != 1 {
		panic("a list is not closed")
	}
	return stack[0]
}

type statement struct {
	allows     bool
	operations []string
	filters    []node
	message    string
}

type model struct {
	text       string
	statements []statement
	params     map[string]string
}

const ownTerminal = "/dev/ttys007"

// load takes sandbox-exec's arguments, and adds what init would.
func load(arguments []string) *model {
	m := &model{
		params: map[string]string{"TERMINAL": ownTerminal, "STREAM0": "/dev/null", "STREAM1": "/elsewhere/output",
			"STREAM2": "/dev/null"},
	}
	for pair := range slices.Chunk(arguments, 2) {
		name, value, _ := strings.Cut(pair[1], "=")
		if pair[0] == "-D" {
			m.params[name] = value
		} else {
			m.text = pair[1]
		}
	}
	for _, form := range read(m.text)[1:] {
		s := statement{allows: map[string]bool{"allow": true}[form.items[0].word]}
		if !s.allows && form.items[0].word != "deny" {
			panic("not a rule: " + form.items[0].word)
		}
		for _, item := range form.items[1:] {
			switch {
			case item.word != "":
				s.operations = append(s.operations, item.word)
			case item.items[0].word == "with":
				s.message = m.value(item.items[2])
			default:
				s.filters = append(s.filters, item)
			}
		}
		m.statements = append(m.statements, s)
	}
	return m
}

func (m *model) value(n node) string {
	if n.word != "" {
		return strings.Trim(strings.TrimPrefix(n.word, "#"), `"`)
	}
	value, found := m.params[m.value(n.items[1])]
	if n.items[0].word != "param" || !found || value == "" {
		panic(fmt.Sprint("no value for ", n))
	}
	return value
}

// request is an operation on a path, of a type such as SYMLINK, or on what another filter names.
type request struct {
	operation, path, kind string
	facts                 map[string]string
}

var (
	compiled sync.Map
	// foreignSyntax is what Go's regexes have and Seatbelt's do not, once escapes are taken out.
	escapes, foreignSyntax = regexp.MustCompile(`\\[^\w]`), regexp.MustCompile(`\(\?|[\\{}.]|\(\)|\(\||\|\)|.\^/`)
)

func asBytes(text string) string {
	var runes []rune
	for _, b := range []byte(text) {
		runes = append(runes, rune(b))
	}
	return string(runes)
}

// matchRegex goes by bytes, as the kernel is thought to.
func matchRegex(regex, name string) bool {
	found, known := compiled.Load(regex)
	if !known {
		if bare := strings.ReplaceAll(escapes.ReplaceAllString(regex, "x"), "[^/]",
			"x"); foreignSyntax.MatchString(bare) {
			panic("Seatbelt would not read " + regex)
		}
		found = regexp.MustCompile(asBytes(regex))
		compiled.Store(regex, found)
	}
	return found.(*regexp.Regexp).MatchString(asBytes(name))
}

func (m *model) meets(f node, r request) bool {
	name, rest := f.items[0].word, f.items[1:]
	meets := func(f node) bool { return m.meets(f, r) }
	switch name {
	case "require-any":
		return slices.ContainsFunc(rest, meets)
	case "require-all":
		return !slices.ContainsFunc(rest, func(f node) bool { return !meets(f) })
	case "require-not":
		return !meets(rest[0])
	case "literal":
		return r.path == m.value(rest[0])
	case "subpath":
		return r.path != "" && strings.HasPrefix(r.path+"/", strings.TrimSuffix(m.value(rest[0]), "/")+"/")
	case "regex":
		return matchRegex(m.value(rest[0]), r.path)
	case "vnode-type":
		return r.kind == rest[0].word
	case "remote", "local":
		return r.facts[name] == rest[0].word+" "+m.value(rest[1])
	case "target", "extension", "global-name", "sysctl-name", "ioctl-command", "fcntl-command", "socket-domain":
		return slices.ContainsFunc(rest, func(n node) bool { return r.facts[name] == m.value(n) })
	case "sysctl-name-prefix", "ipc-posix-name-prefix", "xpc-service-name-prefix":
		fact, found := r.facts[strings.TrimSuffix(name, "-prefix")]
		return found && strings.HasPrefix(fact, m.value(rest[0]))
	}
	panic("unknown filter " + name)
}

// closeness is 0 if a statement is not about an operation, and highest if it names just that.
func (s statement) closeness(operation string) (best int) {
	for _, named := range s.operations {
		family, isFamily := strings.CutSuffix(named, "*")
		if named == operation {
			return 3
		}
		if isFamily && strings.HasPrefix(operation, family) {
			best = 2
		} else if named == "default" && !slices.Contains(openByDefault, operation) {
			best = max(best, 1)
		}
	}
	return best
}

// openByDefault are reported to get past (deny default).
var openByDefault = []string{"process-info-pidinfo", "file-link", "file-clone", "file-map-executable", "system-fcntl"}

// decide panics unless both accounts of precedence agree: that the last match wins, and that
// the closest operation does, with filtered rules ahead of the others.
func (m *model) decide(r request) statement {
	last, closest, rank := statement{allows: true}, statement{allows: true}, 0
	for _, s := range m.statements {
		closeness := s.closeness(r.operation)
		if closeness == 0 || (s.filters != nil && !slices.ContainsFunc(s.filters, func(f node) bool {
			return m.meets(f, r)
		})) {
			continue
		}
		last = s
		if 2*closeness+min(len(s.filters), 1) >= rank {
			closest, rank = s, 2*closeness+min(len(s.filters), 1)
		}
	}
	if last.allows != closest.allows {
		panic(fmt.Sprintf("%+v depends on how rules take precedence", r))
	}
	return last
}

const regular, folder, symlink, socket = "REGULAR-FILE", "DIRECTORY", "SYMLINK", "SOCKET"

func (m *model) allows(operation, name, kind string) bool {
	return m.decide(request{operation: operation, path: name, kind: kind}).allows
}

func (m *model) allowsWith(operation, fact, value string) bool {
	return m.decide(request{operation: operation, facts: map[string]string{fact: value}}).allows
}
