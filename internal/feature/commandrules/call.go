package commandrules

import (
	"path"
	"strings"
)

// call is one program with its arguments. A redirection is a call of ">" or "<", and an assignment one of "NAME=".
type call struct {
	name string
	// path is absolute, or "" if the program is to be looked up in PATH. It is hole if the folder is not known.
	path string
	args []word
	// input is the here-document that the program reads, if any.
	input *word
	// isSyntax is set for a redirection or an assignment.
	isSyntax bool
}

func (j *judge) newCall(words []word, input *word) call {
	c := call{name: path.Base(words[0].text), args: words[1:], input: input}
	text := words[0].text
	switch {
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

// operands returns the arguments that are neither options nor their values. valued lists the options that take a value.
func (c call) operands(valued string) (operands []word) {
	for i := 0; i < len(c.args); i++ {
		arg := c.args[i]
		nextIsOneWord := i+1 < len(c.args) && c.args[i+1].doubt != split
		switch {
		case arg.text == "--":
			return append(operands, c.args[i+1:]...)
		case !arg.isOption() || arg.doubt == split:
			operands = append(operands, arg)
		case listed(valued, arg.text) && !strings.Contains(arg.text, "=") && nextIsOneWord:
			i++
		}
	}
	return operands
}

// option is a parsed option, with its value if it takes one.
type option struct {
	name  string
	value word
}

// leadingOptions parses as getopt does, up to the first operand. short holds the letters that take a value, and long
// lists the long options that do. If an option cannot be known, rest starts with an extra unknown word.
func leadingOptions(args []word, short, long string) (options []option, rest []word) {
	for len(args) > 0 && args[0].isOption() && args[0].doubt != split {
		arg := args[0]
		args = args[1:]
		if arg.text == "--" {
			break
		}
		name, _, hasValue := strings.Cut(arg.start(), "=")
		isLong := arg.text[1] == '-'
		valuedAt := strings.IndexAny(arg.start(), short) // in a bundle, the first letter that takes a value
		takesNext := false
		switch {
		case isLong && hasValue:
			options = append(options, option{unabbreviated(name, long), arg.from(len(name) + 1)})
		case isLong && arg.isKnown():
			name = unabbreviated(name, long)
			options = append(options, option{name: name})
			takesNext = listed(long, name)
		case valuedAt < 0 && !arg.isKnown():
			return options, append([]word{{hole, split}}, args...)
		default:
			for i := 1; i < len(arg.text) && (valuedAt < 0 || i <= valuedAt); i++ {
				options = append(options, option{name: "-" + arg.text[i:i+1]})
			}
			if valuedAt >= 0 {
				options[len(options)-1].value = arg.from(valuedAt + 1)
			}
			takesNext = valuedAt == len(arg.text)-1
		}
		if takesNext && len(args) > 0 {
			options[len(options)-1].value = args[0]
			if args[0].doubt == split {
				break
			}
			args = args[1:]
		}
	}
	return options, args
}

// unabbreviated returns the option in long that name is the start of, or name itself.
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

// valueOf returns the value of the last option that names lists.
func valueOf(options []option, names string) (value word, found bool) {
	for _, o := range options {
		if listed(names, o.name) {
			value, found = o.value, true
		}
	}
	return value, found
}
