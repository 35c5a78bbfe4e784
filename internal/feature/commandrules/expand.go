package commandrules

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxBraced is the most words that brace expansion may make of one word. Past it, the word is unknown.
const maxBraced = 256

// words expands words as a shell would, as far as it can without running anything.
func (j *judge) words(written []*syntax.Word) []word {
	words := make([]word, 0, len(written))
	for _, w := range written {
		braced := *w
		if !syntax.SplitBraces(&braced) {
			words = append(words, j.expand(w.Parts, true))
			continue
		}
		choices := unbrace(braced.Parts, 0)
		j.work += len(choices) * int(w.End().Offset()-w.Pos().Offset())
		if choices == nil || j.work > maxWork {
			words = append(words, word{hole, split})
			continue
		}
		for _, parts := range choices {
			isQuoted := slices.ContainsFunc(parts, func(part syntax.WordPart) bool {
				_, isBare := part.(*syntax.Lit)
				return !isBare
			})
			if w := j.expand(parts, true); w.text != "" || isQuoted {
				words = append(words, w)
			}
		}
	}
	return words
}

// text expands a word where there is no splitting or globbing. w may be nil.
func (j *judge) text(w *syntax.Word) word {
	if w == nil {
		return word{}
	}
	text := j.expand(w.Parts, false)
	text.doubt = min(text.doubt, opaque)
	return text
}

// unbrace returns the words that brace expansion makes, or nil if they pass a limit.
func unbrace(parts []syntax.WordPart, depth int) [][]syntax.WordPart {
	choices := [][]syntax.WordPart{nil}
	for _, part := range parts {
		endings := [][]syntax.WordPart{{part}}
		if brace, isBrace := part.(*syntax.BraceExp); isBrace && !brace.Sequence {
			endings = nil
			if depth > MaxDepth {
				return nil
			}
			for _, element := range brace.Elems {
				more := unbrace(element.Parts, depth+1)
				endings = append(endings, more...)
				if more == nil || len(endings)*len(choices) > maxBraced {
					return nil
				}
			}
		}
		var longer [][]syntax.WordPart
		for _, start := range choices {
			for i, ending := range endings {
				if i < len(endings)-1 {
					longer = append(longer, slices.Concat(start, ending))
				} else {
					longer = append(longer, append(start, ending...))
				}
			}
		}
		choices = longer
	}
	return choices
}

// expansion is a word being put together.
type expansion struct {
	*judge
	strings.Builder
	doubt doubt
}

func (e *expansion) add(w word) {
	e.WriteString(w.text)
	e.doubt = max(e.doubt, w.doubt)
}

func (j *judge) expand(parts []syntax.WordPart, globs bool) word {
	e := expansion{judge: j}
	for i, part := range parts {
		bare, isBare := part.(*syntax.Lit)
		if !isBare {
			e.part(part, false)
			continue
		}
		text := bare.Value
		if i == 0 && strings.HasPrefix(text, "~") {
			user, _, _ := strings.Cut(text, "/")
			text = text[len(user):]
			if user == "~" {
				e.add(j.variable("HOME"))
			} else {
				e.add(word{hole, opaque})
			}
		}
		if e.bare(text, globs, i < len(parts)-1) {
			for _, later := range parts[i+1:] {
				rest := j.expand([]syntax.WordPart{later}, false)
				e.doubt = max(e.doubt, rest.doubt)
				if strings.Contains(rest.text, "/") {
					e.doubt = max(e.doubt, opaque)
				}
			}
			break
		}
	}
	return word{e.String(), e.doubt}
}

// bare adds unquoted text, and reports whether a bracket expression in it extends over the rest of the word. continues
// says that more parts follow.
func (e *expansion) bare(text string, globs, continues bool) (open bool) {
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\\' && i+1 < len(text):
			i++
			e.WriteByte(text[i])
		case globs && (c == '*' || c == '?'):
			e.add(word{hole, names})
		case globs && c == '[' && (continues || strings.Contains(text[i:], "]")):
			// Brackets nest, as in [[:alpha:]], but hold no slash.
			e.add(word{hole, names})
			end := strings.IndexByte(text[i:], '/')
			if end < 0 {
				return continues
			}
			i += end - 1
		default:
			e.WriteByte(c)
		}
	}
	return false
}

// quoted adds text in which a backslash acts only before some characters.
func (e *expansion) quoted(text, escapable string) {
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && strings.IndexByte(escapable, text[i+1]) >= 0 {
			i++
		}
		e.WriteByte(text[i])
	}
}

func (e *expansion) part(part syntax.WordPart, quoted bool) {
	result := word{hole, opaque}
	switch part := part.(type) {
	case *syntax.Lit:
		e.quoted(part.Value, "$`\"\\")
		return
	case *syntax.SglQuoted:
		result = word{text: part.Value}
		if part.Dollar {
			result = unescaped(part.Value)
		}
		e.add(result)
		return
	case *syntax.DblQuoted:
		for _, inner := range part.Parts {
			e.part(inner, true)
		}
		return
	case *syntax.ParamExp:
		result = e.parameter(part)
	case *syntax.ProcSubst:
		result = word{"/dev/fd/" + hole, names}
	case *syntax.ArithmExp, *syntax.ExtGlob, *syntax.BraceExp:
		result = word{hole, names}
	}
	if !quoted && (result.doubt == opaque || strings.ContainsAny(result.text, " \t\n*?[")) {
		result = word{hole, split}
	}
	e.add(result)
}

// unescaped reads the text of $'…'.
func unescaped(text string) word {
	var out []byte
	for text != "" {
		if strings.HasPrefix(text, `\"`) {
			text = text[1:]
		}
		r, isRune, rest, err := strconv.UnquoteChar(text, '\'')
		if err != nil || r == 0 {
			return word{string(out) + hole, opaque}
		}
		text = rest
		if isRune {
			out = append(out, string(r)...)
		} else {
			out = append(out, byte(r))
		}
	}
	return word{text: string(out)}
}

func (j *judge) parameter(p *syntax.ParamExp) word {
	if p.Param == nil {
		return word{hole, opaque}
	}
	name := p.Param.Value
	isNumber := p.Exp == nil && p.Repl == nil && !p.Excl && (name == "$" || name == "?" || name == "#")
	hasComplexDefault := p.Exp != nil && p.Exp.Word != nil && p.Exp.Word.Lit() == ""
	switch {
	case p.Length || isNumber:
		return word{hole, names}
	case name == "@" || p.Index != nil || p.Excl || hasComplexDefault:
		return word{hole, split} // even in quotes
	case p.Exp == nil && p.Repl == nil && p.Slice == nil:
		return j.variable(name)
	}
	return word{hole, opaque}
}

// variable returns a variable's value. Only the few that Cordon sets are known, and only if no script changes them.
func (j *judge) variable(name string) word {
	value := ""
	switch {
	case name == "HOME":
		value = cmp.Or(j.ShellHome, j.Home)
	case name == "TMPDIR":
		value = "/tmp"
	case name == "PWD" && len(j.others) == 0:
		value = j.dir
	}
	if value == "" || !j.isUntouched(name) || !j.isUntouched("IFS") {
		return word{hole, opaque}
	}
	return word{value, assumed}
}

// isUntouched reports whether the scripts so far only read a variable.
func (j *judge) isUntouched(name string) bool {
	touched := j.touched[name]
	for _, source := range j.sources[touched.sources:] {
		reads := strings.Count(source, "$"+name) + strings.Count(source, "${"+name+"}")
		touched.maySet = touched.maySet || strings.Count(source, name) != reads
	}
	touched.sources = len(j.sources)
	if j.touched == nil {
		j.touched = map[string]mention{}
	}
	j.touched[name] = touched
	return !touched.maySet
}

// mention remembers what isUntouched has found for one variable.
type mention struct {
	sources int // how many of the judge's sources it has read
	maySet  bool
}

func (j *judge) hereDocument(r *syntax.Redirect) word {
	if r.Op == syntax.WordHdoc {
		return j.text(r.Word)
	}
	if r.Hdoc == nil {
		return word{}
	}
	e := expansion{judge: j}
	delimiter := r.Word.Lit()
	for _, part := range r.Hdoc.Parts {
		if text, isText := part.(*syntax.Lit); !isText {
			e.part(part, true)
		} else if delimiter == "" || strings.Contains(delimiter, `\`) {
			e.WriteString(text.Value)
		} else {
			e.quoted(text.Value, "$`\\")
		}
	}
	return word{e.String(), min(e.doubt, opaque)}
}

// cleaned normalises the target of a redirection, so that "build/../x" does not pass for a file in build.
func cleaned(target word) word {
	if listed("/dev/tcp/* /dev/udp/*", target.start()) {
		return word{target.text, min(target.doubt, opaque)}
	}
	if target.doubt > names {
		return word{target.start() + hole, split}
	}
	return word{path.Clean(target.text), target.doubt}
}
