package seatbelt

import (
	"slices"
	"strconv"
	"strings"
)

// filter is a condition in SBPL, Seatbelt's language. The empty one is never met.
type filter string

// The types of file that a filter can ask for.
const (
	isFile   filter = "(vnode-type REGULAR-FILE)"
	isFolder filter = "(vnode-type DIRECTORY)"
	isLink   filter = "(vnode-type SYMLINK)"
	isSocket filter = "(vnode-type SOCKET)"
)

// profile is SBPL text and its parameters. Whatever a workspace or a config has chosen goes in a parameter, which is
// never parsed as SBPL.
//
// Of an operation's rules, the last that matches wins. A rule for one operation also beats any for its family,
// wherever the family's stands. So such rules are put after their family's, and both orders agree.
type profile struct {
	// tag is logged with each denial of a write or a connection.
	tag    string
	rules  []rule
	values []string
	names  map[string]string
}

type rule struct {
	head    string
	filters []filter
}

func (p *profile) param(value string) string {
	name, known := p.names[value]
	if !known {
		name = "P" + strconv.Itoa(len(p.values))
		p.names[value] = name
		p.values = append(p.values, value)
	}
	return `(param "` + name + `")`
}

func (p *profile) literal(name string) filter { return filter("(literal " + p.param(name) + ")") }

func (p *profile) subpath(name string) filter { return filter("(subpath " + p.param(name) + ")") }

func (p *profile) regex(text string) filter { return filter("(regex " + p.param(text) + ")") }

// after matches rest against what follows root in a path. It skips the root by its depth, so that no path is ever
// spelled in a regex. Hence it must be combined with subpath(root).
func (p *profile) after(root, rest string) filter {
	return p.regex("^" + strings.Repeat(oneName, strings.Count(strings.TrimSuffix(root, "/"), "/")) + rest)
}

func combine(operator string, filters []filter) filter {
	if len(filters) == 1 {
		return filters[0]
	}
	text := "(" + filter(operator)
	for _, f := range filters {
		text += " " + f
	}
	return text + ")"
}

func possible(filters []filter) []filter {
	return slices.DeleteFunc(slices.Clone(filters), func(f filter) bool { return f == "" })
}

func anyOf(filters ...filter) filter {
	filters = possible(filters)
	if len(filters) == 0 {
		return ""
	}
	return combine("require-any", filters)
}

func allOf(filters ...filter) filter {
	if slices.Contains(filters, "") {
		return ""
	}
	return combine("require-all", filters)
}

func (f filter) unless(exceptions ...filter) filter {
	all := []filter{f}
	for _, exception := range possible(exceptions) {
		all = append(all, "(require-not "+exception+")")
	}
	return allOf(all...)
}

func (p *profile) allow(operations string, filters ...filter) { p.add("allow "+operations, filters) }

func (p *profile) deny(operations string, filters ...filter) { p.add("deny "+operations, filters) }

// refuse is deny for what the user is to hear of.
func (p *profile) refuse(operations string, filters ...filter) {
	p.deny(operations+" "+withMessage(p.tag), filters...)
}

func withMessage(tag string) string { return `(with message "` + tag + `")` }

// add writes no rule without a filter, as that would match everything.
func (p *profile) add(head string, filters []filter) {
	filters = possible(filters)
	if len(filters) == 0 {
		return
	}
	if last := len(p.rules) - 1; last >= 0 && p.rules[last].head == head {
		p.rules[last].filters = append(p.rules[last].filters, filters...)
		return
	}
	p.rules = append(p.rules, rule{head, filters})
}

func (p *profile) text() string {
	var out strings.Builder
	out.WriteString("(version 1)\n(deny default)\n(deny file-write* network* " + withMessage(p.tag) + ")\n" + baseRules)
	for _, r := range p.rules {
		out.WriteString("(" + r.head)
		for _, f := range r.filters {
			out.WriteString("\n  " + string(f))
		}
		out.WriteString(")\n")
	}
	return out.String()
}

// arguments are for sandbox-exec. Init adds the parameters that only it knows.
func (p *profile) arguments() []string {
	arguments := []string{"-p", p.text()}
	for _, value := range p.values {
		arguments = append(arguments, "-D", p.names[value]+"="+value)
	}
	return arguments
}
