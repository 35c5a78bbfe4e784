package commandrules

import (
	"path"
	"strings"
)

// call is one program with its arguments. A redirection is a call of ">" or "<", and an assignment one of "NAME=".
type call struct {
	name string
	// path is absolute, and "" where the program is to be looked up. It is hole if the folder is not known.
	path string
	args []word
	// input is the here-document that it reads, if any.
	input *word
	// isSyntax is set for a redirection or an assignment.
	isSyntax bool
}

func (j *judge) newCall(words []word, input *word) call {
	c := call{name: path.Base(words[0].text), args: words[1:], input: input}
	switch text := words[0].text; {
	case path.IsAbs(text):
		c.path = path.Clean(text)
	case !strings.Contains(text, "/"):
		c.name = text
	case j.dir == "":
		c.path = hole
	default:
		c.path = path.Join(j.dir, text)
	}
	return c
}

// aliases returns the call under each name that a denial may know it by.
func (c call) aliases() []call {
	calls := []call{c}
	add := func(name string) {
		c.name = name
		calls = append(calls, c)
	}
	// Some file systems ignore case.
	if lower := strings.ToLower(c.name); lower != c.name && !strings.HasSuffix(lower, "=") {
		add(lower)
	}
	if subcommand, isGit := strings.CutPrefix(c.name, "git-"); isGit {
		c.args = append([]word{{text: subcommand}}, c.args...)
		add("git")
	} else if name, isScript := entryPoints(c.name); isScript {
		add(name)
	} else if stem := strings.TrimRight(c.name, "0123456789."); stem != c.name && listed(versioned, stem) {
		if major, _, hasMinor := strings.Cut(c.name, "."); hasMinor {
			add(major)
		}
		add(stem)
	}
	return calls
}

// operands returns the arguments that are not options, nor values of the listed ones.
func (c call) operands(valued string) (operands []word) {
	for i := 0; i < len(c.args); i++ {
		switch arg := c.args[i]; {
		case arg.text == "--":
			return append(operands, c.args[i+1:]...)
		case !arg.isOption() || arg.doubt == split:
			operands = append(operands, arg)
		case listed(valued, arg.text) && !strings.Contains(arg.text, "=") && i+1 < len(c.args) && c.args[i+1].doubt != split:
			i++
		}
	}
	return operands
}

// option is one that was parsed, with its value if it takes one.
type option struct {
	name  string
	value word
}

// leadingOptions parses as getopt does, up to the first operand. short holds the
// letters that take a value, and long lists the long options that do.
func leadingOptions(args []word, short, long string) (options []option, rest []word) {
	for len(args) > 0 && args[0].isOption() && args[0].doubt != split {
		arg, takesNext := args[0], false
		if args = args[1:]; arg.text == "--" {
			break
		} else if name, _, hasValue := strings.Cut(arg.start(), "="); hasValue && arg.text[1] == '-' {
			options = append(options, option{unabbreviated(name, long), arg.from(len(name) + 1)})
		} else if arg.text[1] == '-' && arg.isKnown() {
			name = unabbreviated(name, long)
			options, takesNext = append(options, option{name: name}), listed(long, name)
		} else if at := strings.IndexAny(arg.start(), short); at < 0 && !arg.isKnown() {
			return options, append([]word{{hole, split}}, args...)
		} else {
			for i := 1; i < len(arg.text) && (at < 0 || i <= at); i++ {
				options = append(options, option{name: "-" + arg.text[i:i+1]})
			}
			if takesNext = at == len(arg.text)-1; at >= 0 {
				options[len(options)-1].value = arg.from(at + 1)
			}
		}
		if takesNext && len(args) > 0 {
			if options[len(options)-1].value = args[0]; args[0].doubt == split {
				break
			}
			args = args[1:]
		}
	}
	return options, args
}

func unabbreviated(name, long string) string {
	if !listed(long, name) {
		for full := range strings.FieldsSeq(long) {
			if strings.HasPrefix(full, name) && !listed(plainOptions, name) {
				return full
			}
		}
	}
	return name
}

func valueOf(options []option, names string) (value word, found bool) {
	for _, o := range options {
		if listed(names, o.name) {
			value, found = o.value, true
		}
	}
	return value, found
}
