package commandrules

import (
	"slices"
	"strings"
)

// sedUses looks for sed's command e and for the flag e of s, which both run code. A program in a file may have either.
func sedUses(c call) []codeUse {
	args := slices.Clone(c.args)
	for i, arg := range args {
		// What follows -i is a suffix.
		at := strings.IndexAny(arg.start(), "efli")
		if arg.isOption() && arg.text[1] != '-' && at > 0 && arg.text[at] == 'i' {
			args[i] = word{text: arg.text[:at+1]}
		}
	}
	var programs, operands []word
	for len(args) > 0 {
		options, rest := leadingOptions(args, "efl", "--expression --file --line-length")
		for _, o := range options {
			switch {
			case o.name == "--sandbox" && len(programs)+len(operands) == 0:
				return nil
			case listed("-f --file", o.name):
				return []codeUse{{names: "--execute", sure: yes}}
			case listed("-e --expression", o.name):
				programs = append(programs, o.value)
			}
		}
		if len(rest) > len(args) { // the options cannot be known
			return []codeUse{{names: "--execute", sure: maybe}}
		}
		count := min(1, len(rest))
		operands = append(operands, rest[:count]...)
		args = rest[count:]
	}
	if len(programs) == 0 {
		programs = operands[:min(1, len(operands))]
	}
	var text strings.Builder
	for _, program := range programs {
		text.WriteString(program.text + "\n")
	}
	uses := (&sedScript{rest: text.String()}).uses()
	if len(uses) == 0 && !joined(programs).isKnown() {
		return []codeUse{{names: "--execute", sure: maybe}}
	}
	return uses
}

// sedScript reads a GNU sed program.
type sedScript struct {
	rest   string
	broken bool
}

func (s *sedScript) skip(letters string) { s.rest = strings.TrimLeft(s.rest, letters) }

// until takes the text before the first of some characters.
func (s *sedScript) until(ends string) (text string) {
	end := strings.IndexAny(s.rest, ends)
	if end < 0 {
		end = len(s.rest)
	}
	text, s.rest = s.rest[:end], s.rest[end:]
	return text
}

func (s *sedScript) next() (c byte) {
	s.broken = s.broken || s.rest == ""
	if !s.broken {
		c, s.rest = s.rest[0], s.rest[1:]
	}
	return c
}

// delimited skips a pattern or a replacement, and its closing delimiter.
func (s *sedScript) delimited(end byte, isPattern bool) {
	for c := s.next(); c != end && !s.broken; c = s.next() {
		if c == '\\' {
			s.next()
		} else if c == '[' && isPattern {
			s.rest = strings.TrimPrefix(strings.TrimPrefix(s.rest, "^"), "]")
			for c = s.next(); c != ']' && !s.broken; c = s.next() {
				if c == '[' && s.rest != "" && strings.ContainsAny(s.rest[:1], ":.=") {
					_, s.rest, _ = strings.Cut(s.rest[1:], s.rest[:1]+"]")
				}
			}
		}
	}
}

// uses finds the places that run code. A program that cannot be parsed counts as running code.
func (s *sedScript) uses() (uses []codeUse) {
	const addresses = " \t\r\n;{}0123456789$,~+!IM" + hole
	use := codeUse{names: "--execute", sure: yes}
	for s.skip(addresses); s.rest != "" && !s.broken; s.skip(addresses) {
		switch c := s.next(); c {
		case '/':
			s.delimited(c, true)
		case '\\':
			s.delimited(s.next(), true)
		case 'e':
			script := withDoubt(s.until("\n"))
			uses = append(uses, codeUse{names: use.names, sure: yes, script: &script})
		case 's', 'y':
			end := s.next()
			s.delimited(end, c == 's')
			s.delimited(end, false)
			if strings.Contains(s.until(";\n}#w"), "e") {
				uses = append(uses, use)
			}
		case 'a', 'i', 'c':
			for c = s.next(); c != '\n' && s.rest != ""; c = s.next() {
				if c == '\\' && len(s.rest) > 1 {
					s.next()
				}
			}
		case 'r', 'R', 'w', 'W', '#':
			s.until("\n")
		case ':', 'b', 't', 'T', 'v':
			s.skip(" \t")
			s.until(" \t\n;}")
		}
	}
	if s.broken {
		uses = append(uses, use)
	}
	return uses
}
