package provider

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// scope gives the references of a template their values. A reference has none, one or several:
//
//	{$NAME}             a variable; NAME may end in *
//	{--flag,-f}         the value of one of the agent's flags
//	{a.b}               a setting; * stands for each member, and # for the members' names
//	{a.id=x.b}          a setting in the first item of the list a whose id is x; id=x&url=y asks for both
//	{~/file.json:a.b}   the same, in another file
//	{name}              one of names
//	{=a,b}              each of these words
//	{--model/}          what comes before the slash, in those values of any reference that have one
type scope struct {
	*source
	names map[string][]string
}

// maxValues bounds what the product of a template's references can come to.
const maxValues = 256

// expand returns the template with each combination of its references' values.
func (s scope) expand(template string) []string {
	before, reference, after, found := cutReference(template)
	if !found {
		return []string{template}
	}
	var texts []string
	values := s.lookUp(reference)
	if len(values) == 0 {
		return nil
	}
	rests := s.expand(after)
	for _, value := range values {
		text := asText(value)
		if _, isName := s.names[reference]; !isName && !strings.HasPrefix(reference, "$") {
			text = s.substitute(text)
		}
		for _, rest := range rests {
			if text != "" && len(texts) < maxValues {
				texts = append(texts, before+text+rest)
			}
		}
	}
	return texts
}

// cutReference splits a template at its first outermost pair of braces.
func cutReference(template string) (before, reference, after string, found bool) {
	start, depth := 0, 0
	for i, c := range template {
		switch {
		case c == '{' && depth == 0:
			start, depth = i, 1
		case c == '{':
			depth++
		case c == '}' && depth == 1:
			return template[:start], template[start+1 : i], template[i+1:], true
		case c == '}' && depth > 1:
			depth--
		}
	}
	return template, "", "", false
}

// first returns the values of the first template that has any.
func (s scope) first(templates List) []string {
	for _, template := range templates {
		if texts := s.expand(template); len(texts) > 0 {
			return texts
		}
	}
	return nil
}

// all returns the values of all the templates, each once.
func (s scope) all(templates List) (texts []string) {
	for _, template := range templates {
		texts = appendNew(texts, s.expand(template)...)
	}
	return texts
}

func (s scope) one(templates ...string) string {
	if texts := s.first(templates); len(texts) > 0 {
		return texts[0]
	}
	return ""
}

// holds reports whether any of the templates has a value that does not say no, or, as in {a}=b, the value given.
func (s scope) holds(conditions List) bool {
	return slices.ContainsFunc(conditions, func(condition string) bool {
		template, wanted, isComparison := cutOutside(condition, '=')
		return slices.ContainsFunc(s.expand(template), func(text string) bool {
			if isComparison {
				return slices.Contains(s.expand(wanted), text)
			}
			return !slices.Contains([]string{"0", "false", "no", "off"}, strings.ToLower(strings.TrimSpace(text)))
		})
	})
}

// cutOutside is strings.Cut at a separator that is in no braces.
func cutOutside(text string, separator byte) (before, after string, found bool) {
	depth := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == '{':
			depth++
		case c == '}':
			depth--
		case c == separator && depth == 0:
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

// raw is like all, but a template that is one reference gives its values as they stand in the settings.
func (s scope) raw(templates List) (values []any) {
	for _, template := range templates {
		if before, reference, after, found := cutReference(template); found && before+after == "" {
			values = append(values, s.lookUp(reference)...)
			continue
		}
		for _, text := range s.expand(template) {
			values = append(values, text)
		}
	}
	return values
}

func (s scope) lookUp(reference string) (values []any) {
	if texts, isName := s.names[reference]; isName {
		return asValues(texts)
	}
	if words, isList := strings.CutPrefix(reference, "="); isList {
		return asValues(strings.Split(words, ","))
	}
	if whole, isCut := strings.CutSuffix(reference, "/"); isCut {
		for _, value := range s.lookUp(whole) {
			if before, _, hasSlash := strings.Cut(asText(value), "/"); hasSlash {
				values = append(values, before)
			}
		}
		return values
	}
	if name, isVariable := strings.CutPrefix(reference, "$"); isVariable {
		s.asked[name] = true
		for _, name := range s.variableNames(name) {
			values = append(values, s.use(name))
		}
		return values
	}
	if strings.HasPrefix(reference, "-") {
		given := flagValues(s.Args, strings.Split(reference, ","))
		return asValues(given[max(0, len(given)-1):])
	}
	values = []any{s.settings}
	if file, inFile, isInFile := cutOutside(reference, ':'); isInFile {
		member, _, _ := cutOutside(inFile, '.')
		if strings.ContainsAny(member, "*#=") {
			member = ""
		}
		values, reference = asValues(s.read(s.one(file), s.one(member))), inFile
	}
	top, _, _ := cutOutside(reference, '.')
	s.asked[s.one(top)] = true
	for reference != "" {
		var step string
		step, reference, _ = cutOutside(reference, '.')
		if _, _, isSelection := cutOutside(step, '='); isSelection {
			values = s.selected(members(values, []string{"*"}), step)
		} else {
			values = members(values, s.expand(step))
		}
	}
	return values
}

// selected returns the first item that meets each FIELD=VALUE, or none.
func (s scope) selected(items []any, conditions string) []any {
	for conditions != "" {
		var condition string
		condition, conditions, _ = cutOutside(conditions, '&')
		field, template, _ := cutOutside(condition, '=')
		wanted := s.expand(template)
		items = slices.DeleteFunc(items, func(item any) bool {
			table, _ := item.(map[string]any)
			return !slices.Contains(wanted, asText(table[field]))
		})
	}
	return items[:min(len(items), 1)]
}

// members takes one step along a path, from each of the values.
func members(values []any, steps []string) (next []any) {
	for _, value := range values {
		table, _ := value.(map[string]any)
		list, _ := value.([]any)
		for _, step := range steps {
			index, err := strconv.Atoi(step)
			switch {
			case step == "#":
				next = append(next, asValues(slices.Sorted(maps.Keys(table)))...)
			case step == "*":
				next = append(next, list...)
				for _, name := range slices.Sorted(maps.Keys(table)) {
					next = append(next, table[name])
				}
			case table[step] != nil:
				next = append(next, table[step])
			case err == nil && index >= 0 && index < len(list):
				next = append(next, list[index])
			}
		}
	}
	return next
}

// asText gives a table or a list that has members as "true", so that a condition can ask for it.
func asText(value any) string {
	isFilled := false
	switch value := value.(type) {
	case nil:
	case map[string]any:
		isFilled = len(value) > 0
	case []any:
		isFilled = len(value) > 0
	default:
		return fmt.Sprint(value)
	}
	if isFilled {
		return "true"
	}
	return ""
}

// flagValues returns the value of each use of a flag, under any of its spellings. A flag that is followed by nothing,
// or by another flag, has the value "true".
func flagValues(args, spellings []string) (values []string) {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		for _, flag := range spellings {
			rest, isFlag := strings.CutPrefix(arg, flag)
			switch {
			case !isFlag:
			case rest == "" && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
				values = append(values, args[i+1])
			case rest == "":
				values = append(values, "true")
			case rest[0] == '=':
				values = append(values, rest[1:])
			case len(flag) == 2:
				values = append(values, rest)
			}
		}
	}
	return values
}

func asValues[T any](items []T) (values []any) {
	for _, item := range items {
		values = append(values, item)
	}
	return values
}

func appendNew[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
