package commandrules

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// builtin judges the shell's builtins that run text, or that change what a later word means.
func (j *judge) builtin(c call) {
	switch c.name {
	case "eval":
		words := slices.DeleteFunc(slices.Clone(c.args), func(arg word) bool { return arg.text == "--" })
		j.scriptIn(c.name, joined(words))
		j.unsure(c.name, "it runs text")
	case "trap":
		operands := c.operands("")
		if len(operands) > 1 && operands[0].text != "-" || joined(operands).doubt == split {
			defer j.saveDir()()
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
		j.afterCD = j.movedTo(dir)
		j.location = j.afterCD.or(j.location)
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
	j.denials(c)
	if paths.IsLoaderVariable(name) || listed(codeVariables, name) {
		j.allowlists(c, nil)
	}
	if listed(obscureVariables, name) {
		j.unsure(c.name, "it makes a program run text")
	}
}

// subscript is unsure of a[$(command)]. Bash runs the command wherever it evaluates text as a number or a name.
func (j *judge) subscript(text string) {
	_, inside, _ := strings.Cut(text, "[")
	if strings.Contains(inside, "$(") || strings.Contains(inside, "`") {
		j.unsure("a subscript", "bash may run the command in it")
	}
}
