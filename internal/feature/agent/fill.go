package agent

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

// values are what the {names} in a profile stand for. A list's item or a table's key is repeated for each value of its
// name, and is dropped if there is none. Any other text in braces stays as it is.
//
// A name may say how to quote: {NAME:shell}, {NAME:json}, {NAME:escaped} for that without its quotes, or {NAME:words}
// for a JSON list of its words.
type values map[string][]string

var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{(\w+)(?::(shell|json|escaped|words))?\}`)
})

// each returns a text with its names filled in, once for each value. A name that is there twice has the same value in
// both places. A value is never searched for names.
func (v values) each(text string) (results []string) {
	choices := []map[string]string{{}}
	for _, match := range namePattern().FindAllStringSubmatch(text, -1) {
		if all, isKnown := v[match[1]]; isKnown {
			choices = withEach(choices, match[1], all)
		}
	}
	for _, chosen := range choices {
		results = append(results, namePattern().ReplaceAllStringFunc(text, func(braced string) string {
			name, style, _ := strings.Cut(braced[1:len(braced)-1], ":")
			if value, isKnown := chosen[name]; isKnown {
				return quoteAs(style, value)
			}
			return braced
		}))
	}
	return results
}

// withEach repeats each choice for every value of one more name.
func withEach(choices []map[string]string, name string, all []string) (longer []map[string]string) {
	for _, chosen := range choices {
		if _, isChosen := chosen[name]; isChosen {
			return choices
		}
		for _, value := range all {
			next := maps.Clone(chosen)
			next[name] = value
			longer = append(longer, next)
		}
	}
	return longer
}

func quoteAs(style, value string) string {
	switch style {
	case "shell":
		return printable.ShellWords(value)
	case "json":
		return quoted(value)
	case "escaped":
		text := quoted(value)
		return text[1 : len(text)-1]
	case "words":
		return quoted(strings.Fields(value))
	}
	return value
}

// text fills in a text that is in no list. If it repeats, each is a line.
func (v values) text(text string) string { return strings.Join(v.each(text), "\n") }

// list fills in each text of a list.
func (v values) list(texts []string) (filled []string) {
	for _, text := range texts {
		filled = append(filled, v.each(text)...)
	}
	return filled
}

// tree returns a copy of decoded settings with the names filled in.
func (v values) tree(value any) any {
	switch value := value.(type) {
	case string:
		return v.text(value)
	case []any:
		list := []any{}
		for _, item := range value {
			text, isText := item.(string)
			if !isText {
				list = append(list, v.tree(item))
				continue
			}
			for _, filled := range v.each(text) {
				list = append(list, filled)
			}
		}
		return list
	case object:
		return v.tree(map[string]any(value))
	case map[string]any:
		table := object{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			for _, filled := range v.each(key) {
				table.merge(object{filled: v.tree(value[key])})
			}
		}
		return map[string]any(table)
	}
	return value
}
