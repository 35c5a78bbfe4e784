package commandrules

import (
	"path"
	"strings"
)

// shellArguments splits a shell's arguments into the letters of its options, and its operands.
func shellArguments(args []word) (letters string, operands []word) {
	for len(args) > 0 && args[0].isKnown() && len(args[0].text) > 0 && strings.ContainsAny(args[0].text[:1], "-+") {
		arg := args[0].text
		args = args[1:]
		if arg == "--" || arg == "-" {
			break
		}
		values := strings.Count(arg, "o") + strings.Count(arg, "O")
		switch {
		case arg == "--version" || arg == "--help":
			return "n", nil
		case arg == "--command":
			letters, values = letters+"c", 0
		case arg == "--rcfile" || arg == "--init-file":
			values = 1
		case strings.HasPrefix(arg, "--"):
			values = 0
		case arg[0] == '+' && !strings.Contains(arg, "c"):
			letters += "+" // this may cancel an -n
		case arg[0] == '-' || strings.Contains(arg, "c"):
			letters += arg[1:]
		}
		for ; values > 0 && len(args) > 0 && args[0].doubt != split; values-- {
			args = args[1:]
		}
	}
	return letters, args
}

// shell judges what a shell is to run: a string, its input, or a script.
func (j *judge) shell(c call) {
	defer j.saveDir()()
	letters, operands := shellArguments(c.args)
	const inputPaths = "/dev/stdin /dev/fd/* /proc/* stdin */stdin"
	readsInput := len(operands) == 0 || strings.Contains(letters, "s") ||
		listed(inputPaths, path.Clean(operands[0].text))
	switch {
	case strings.Contains(letters, "c") && len(operands) > 0:
		j.scriptIn(c.name+" -c", operands[0])
	case letters == "n":
	case readsInput && c.input != nil && (len(operands) == 0 || !strings.Contains(operands[0].text, hole)):
		j.scriptIn(c.name, *c.input)
	case readsInput:
		j.unsure(c.name, "it runs its input, which cannot be known")
	case !operands[0].isKnown():
		j.unsure(c.name+" "+operands[0].shown(), "the script cannot be known")
	default:
		j.onlyDenials(operands)
	}
}

// scriptOf returns the script or the module that an interpreter is to run, with its arguments.
func scriptOf(c call) []word {
	if listed("python* pypy*", c.name) {
		return pythonScript(c.args)
	}
	options, rest := leadingOptions(c.args, "eEprI", "--eval --print --require --import --loader")
	if _, isInline := valueOf(options, "-e -E -p --eval --print"); isInline || listed("*awk deno bun", c.name) {
		return nil
	}
	return rest
}

func pythonScript(args []word) []word {
	for ; len(args) > 0 && args[0].isOption(); args = args[1:] {
		arg := args[0]
		at := strings.IndexAny(arg.start(), "cmWX")
		isLast := at == len(arg.text)-1
		switch {
		case at < 0 || arg.text[1] == '-':
		case arg.text[at] == 'c':
			return nil
		case arg.text[at] == 'm' && isLast:
			return args[1:]
		case arg.text[at] == 'm':
			return append([]word{arg.from(at + 1)}, args[1:]...)
		case isLast && len(args) > 1:
			args = args[1:]
		}
	}
	return args
}

// interpreted judges an interpreter's script by the denials for its name: `python -m pip` is pip.
func (j *judge) interpreted(c call) {
	if script := scriptOf(c); len(script) > 0 && script[0].isKnown() {
		j.onlyDenials(script)
	}
}
