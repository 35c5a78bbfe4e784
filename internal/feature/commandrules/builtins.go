package commandrules

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// builtin judges those of the shell that run text, or change what a later word means.
func (j *judge) builtin(c call) {
	switch c.name {
	case "eval":
		j.scriptIn(c.name, joined(slices.DeleteFunc(slices.Clone(c.args), func(arg word) bool { return arg.text == "--" })))
		j.unsure(c.name, "it runs text")
	case "trap":
		if operands := c.operands(""); len(operands) > 1 && operands[0].text != "-" || joined(operands).doubt == split {
			defer j.stay()()
			j.scriptIn(c.name, operands[0])
		}
	case "source", ".":
		j.unsure(c.name, "it runs a file in this shell")
	case "alias", "hash", "enable":
		if len(c.operands("")) > 0 {
			j.unsure(c.name, "it changes what a name runs")
		}
	case "parallel", "fc", "bind", "complete", "compgen":
		j.unsure(c.name, "it runs text")
	case "jobs":
		if c.hasLetter('x') != no {
			j.unsure("jobs -x", "it runs a command")
		}
	case "mapfile", "readarray":
		if c.hasLetter('C') != no {
			j.unsure(c.name+" -C", "it runs text")
		}
	case "cd", "pushd", "popd":
		dir := word{hole, opaque}
		if operands := c.operands(""); len(operands) > 0 && c.name != "popd" && j.isUntouched("CDPATH") {
			dir = operands[0]
		} else if len(c.args) == 0 && c.name == "cd" {
			dir = j.variable("HOME")
		}
		j.succeeded = j.movedTo(dir)
		j.whereabouts = j.succeeded.or(j.whereabouts)
	case "export", "declare", "typeset", "local", "readonly":
		for _, arg := range c.operands("") {
			if len(j.assignments([]word{arg})) > 0 && !arg.isKnown() && len(j.allow) > 0 {
				j.unsure(c.name+" "+arg.shown(), "the variable cannot be known")
			}
		}
	case "read", "printf", "unset", "test", "[", "let", "wait":
		j.setsNames(c)
	}
}

// setsNames judges a builtin whose words may name variables.
func (j *judge) setsNames(c call) {
	if c.name == "unset" {
		j.functions = nil
	}
	for i, arg := range c.args {
		if c.name != "printf" || c.hasLetter('v') != no {
			j.subscript(arg.text)
		}
		if c.name == "read" || (c.name == "printf" && i > 0 && c.args[i-1].text == "-v") {
			j.assignment(arg.text, word{hole, opaque})
		}
	}
}

func (j *judge) assignment(name string, value word) {
	j.subscript(name + "=" + value.text)
	if listed(commandVariables, name) {
		j.scriptIn(name+"=", word{strings.TrimPrefix(value.text, "|"), value.doubt})
	}
	c := call{name: name + "=", args: []word{value}, isSyntax: true}
	if j.denials(c); paths.IsLoaderVariable(name) || listed(codeVariables, name) {
		j.allowlists(c, nil)
	}
	if listed(obscureVariables, name) {
		j.unsure(c.name, "it makes a program run text")
	}
}

// subscript notices a[$(command)]. Bash runs that where it takes text for a number or a name.
func (j *judge) subscript(text string) {
	if _, inside, found := strings.Cut(text, "["); found && (strings.Contains(inside, "$(") || strings.Contains(inside, "`")) {
		j.unsure("a subscript", "bash may run the command in it")
	}
}
