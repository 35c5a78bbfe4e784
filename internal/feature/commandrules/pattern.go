package commandrules

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// pattern is a rule that is ready to match.
type pattern struct {
	program term
	terms   []term
	// options are the terms that start with a dash, and operands the rest.
	options, operands []term
	when              condition // nil if the words are enough
	set               string    // "" for a rule of the user's
	text, origin      string    // as in the config
	// isForPullRequests says that the permit @pull-request lifts it.
	isForPullRequests bool
}

// term holds the globs that one word of a rule stands for.
type term []string

func (t term) isOption() bool { return len(t[0]) > 1 && t[0][0] == '-' }

// isGap is true for **, which passes over any number of words.
func (t term) isGap() bool { return t[0] == "**" }

func compile(text string) *pattern {
	// Agents' own rules end in ":*" or " *" to match any further words. Every rule here does that anyway.
	words := strings.Fields(strings.TrimSuffix(strings.TrimSpace(text), ":*"))
	if len(words) == 0 {
		words = []string{text}
	} else if last := len(words) - 1; last > 0 && words[last] == "*" {
		words = words[:last]
	}
	p := &pattern{program: alternatives(words[0])}
	for _, text := range words[1:] {
		t := alternatives(text)
		p.terms = append(p.terms, t)
		if t.isOption() {
			p.options = append(p.options, t)
		} else {
			p.operands = append(p.operands, t)
		}
	}
	return p
}

// alternatives expands the braces in a word, innermost first.
func alternatives(text string) (all term) {
	closing := strings.IndexByte(text, '}')
	opening := strings.LastIndexByte(text[:max(closing, 0)], '{')
	if opening < 0 || closing == opening+1 {
		return term{text}
	}
	for choice := range strings.SplitSeq(text[opening+1:closing], ",") {
		all = append(all, alternatives(text[:opening]+choice+text[closing+1:])...)
	}
	return all
}

// forbids matches a denial against a call. The rule's operands must come first and in order, with any options between
// them. The rule's options may be anywhere. what names the words that matched.
func (p *pattern) forbids(j *judge, c call) (found answer, what string) {
	found, matched := p.followsOperands(c)
	for _, option := range p.options {
		if found == no {
			break
		}
		has, spelled := c.hasOption(option)
		found = min(found, has)
		matched = append(matched, spelled)
	}
	if found != no && p.when != nil {
		holds, detail := p.when(j, c)
		found = min(found, holds)
		matched = append(matched, detail)
	}
	if found == no {
		return no, ""
	}
	return found, strings.TrimSpace(c.name + " " + strings.Join(matched, " "))
}

// followsOperands matches the rule's operands. An unknown option may or may not take the next word as its value, so it
// follows every reading at once.
func (p *pattern) followsOperands(c call) (found answer, matched []string) {
	count := len(p.operands)
	if count == 0 {
		return yes, nil
	}
	// at[i] is whether i operands have matched, and value[i] the same with an option waiting for its value.
	type states [paths.MaxRuleWords + 1]answer
	at, value, optionsEnded := states{yes}, states{}, false
	matched = make([]string, count)
	for _, arg := range c.args {
		if (arg.doubt == split || arg.doubt == names) && value != (states{}) {
			found = maybe // the value may be several words
		}
		next := value
		value = states{}
		for i, operand := range p.operands {
			switch {
			case at[i] == no:
				continue
			case operand.isGap():
				next[i], at[i+1] = max(next[i], at[i]), max(at[i+1], at[i])
				continue
			case !optionsEnded && (arg.isOption() || (i == 0 && isToolchain(c.name, arg))):
				takes := p.takesValue(c.name, arg, i == 0)
				next[i], value[i] = max(next[i], min(at[i], known(takes != yes))), min(at[i], known(takes != no))
			case arg.mayBeOption() && !optionsEnded:
				next[i], value[i] = max(next[i], maybe), maybe
			}
			fits := min(at[i], arg.fitsAny(operand))
			if arg.isOption() && !optionsEnded {
				fits = no
			}
			if fits > next[i+1] {
				next[i+1], matched[i] = fits, arg.shown()
			}
			if arg.doubt == split || (arg.doubt == names && fits != no) {
				found = max(found, maybe)
			}
		}
		optionsEnded = optionsEnded || arg.text == "--"
		found = max(found, at[count], next[count])
		at = next
		if found == yes || (at == states{} && value == states{}) {
			break
		}
	}
	return found, slices.DeleteFunc(matched, func(text string) bool { return text == "" })
}

// isToolchain recognises the +nightly of `cargo +nightly`, which acts as a global option.
func isToolchain(program string, arg word) bool {
	return program == "cargo" && strings.HasPrefix(arg.text, "+")
}

// takesValue reports whether an option takes the next word. global says that no subcommand has come yet.
func (p *pattern) takesValue(program string, option word, global bool) answer {
	takes := maybe
	if option.text == "--" || option.text[0] == '+' || strings.Contains(option.start(), "=") {
		return no
	}
	if global {
		takes = globalOption(program, option.text)
	}
	if takes == yes && slices.ContainsFunc(p.options, func(t term) bool { return option.fitsAny(t) != no }) {
		return maybe // the rule may name its value too
	}
	return takes
}

// hasOption looks for an option in any spelling: alone, in a bundle, with its value, or as a synonym.
func (c call) hasOption(option term) (found answer, spelled string) {
	for _, name := range option {
		has := c.hasExactly(name)
		// A rule's "-rf" means -r and -f, however the call writes them.
		letters := name[1:]
		isBundle := len(letters) <= 3 && !strings.ContainsAny(letters, "-*?=")
		if has != yes && isBundle && !listed(singleDashed, c.name) {
			all := yes
			for _, letter := range letters {
				all = min(all, c.hasLetter(letter))
			}
			has = max(has, all)
		}
		for _, other := range synonymsOf(c.name, name) {
			has = max(has, c.hasExactly(other), known(len(other) == 2 && c.hasLetter(rune(other[1])) == yes))
		}
		if has > found {
			found, spelled = has, name
		}
	}
	return found, spelled
}

func (c call) hasExactly(name string) (found answer) {
	for _, arg := range c.args {
		if arg.text == "--" {
			break
		}
		found = max(found, arg.fits(name), min(maybe, known(arg.doubt == split)))
		if arg.isOption() {
			found = max(found, arg.fits(name+"=*"))
		}
	}
	return found
}

// hasLetter looks for a short option, alone or in a bundle, and for its synonyms.
func (c call) hasLetter(letter rune) (found answer) {
	valued := c.valuedLetters()
	for _, arg := range c.args {
		isBundle := arg.isOption() && arg.text[1] != '-'
		switch {
		case arg.text == "--":
			return found
		case isBundle && strings.ContainsRune(withoutValue(arg.start(), valued), letter):
			return yes
		case arg.mayBeOption() || (isBundle && !arg.isKnown()):
			found = maybe
		}
	}
	for _, other := range synonymsOf(c.name, "-"+string(letter)) {
		if len(other) > 2 {
			found = max(found, c.hasExactly(other))
		} else if slices.ContainsFunc(c.args, func(arg word) bool {
			return arg.isOption() && arg.text[1] != '-' && strings.Contains(withoutValue(arg.text, valued), other[1:])
		}) {
			return yes
		}
	}
	return found
}

// permits matches a grant against a call. A grant is a prefix: only known global options may come before its words. An
// option that runs code may be anywhere.
func (p *pattern) permits(c call, used []codeUse) answer {
	args, found := c.args, yes
	for i, t := range p.terms {
		if t.isOption() && slices.ContainsFunc(used, func(use codeUse) bool { return use.isNamedBy(t) }) {
			continue
		}
		for i == 0 && len(args) > 0 && args[0].fitsAny(t) != yes {
			size := globalSize(c.name, args)
			if size == 0 {
				break
			}
			args = args[min(size, len(args)):]
		}
		switch {
		case t.isGap():
			return found
		case len(args) == 0:
			return no
		case args[0].doubt == split || args[0].doubt == names:
			found = min(found, args[0].fitsAny(t))
			if found != yes || i < len(p.terms)-1 {
				return min(found, maybe)
			}
		}
		found = min(found, args[0].fitsAny(t))
		args = args[1:]
	}
	return found
}
