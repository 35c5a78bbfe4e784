package hostruns

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/trust"
)

const (
	// unknown stands for a part of a word that only running the script would give.
	unknown = "\x00"
	// maxValues bounds the values of a word, and maxWord the length of each.
	maxValues = 16
	maxWord   = 4096
	// maxShellText bounds what is parsed at once, and with it the depth of the parser's stack.
	maxShellText = 128 << 10
)

// readShell follows each command of a script. If the script does not parse, it tries each line alone.
func (f *follower) readShell(text string) {
	f.steps += 1 + len(text)>>10
	if f.depth > maxDepth || f.steps > maxSteps {
		return
	}
	f.depth++
	defer func() { f.depth-- }()
	file, err := syntax.NewParser().Parse(strings.NewReader(text[:min(len(text), maxShellText)]), "")
	if err == nil {
		syntax.Walk(file, f.visit)
	}
	if (err != nil || len(text) > maxShellText) && strings.Contains(strings.TrimSpace(text), "\n") {
		for line := range strings.Lines(text) {
			f.readShell(line)
		}
	}
}

func (f *follower) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.Assign:
		if node.Name != nil && node.Value != nil {
			f.assign(node.Name.Value, node.Value)
		}
	case *syntax.WordIter:
		f.assign(node.Name.Value, node.Items...)
	case *syntax.CallExpr:
		var words [][]string
		for _, word := range node.Args {
			words = append(words, f.values(word.Parts))
		}
		f.eachCommand(words)
	}
	return f.steps < maxSteps
}

func (f *follower) assign(name string, words ...*syntax.Word) {
	for _, word := range words {
		values := append(f.values(word.Parts), f.variables[name]...)
		f.variables[name] = values[:min(len(values), maxValues)]
	}
}

// eachCommand follows a command with the first value of each word, then with the second, and so on.
func (f *follower) eachCommand(words [][]string) {
	for i, hasMore := 0, len(words) > 0; hasMore; i++ {
		hasMore = false
		argv := make([]string, len(words))
		for at, values := range words {
			argv[at] = values[min(i, len(values)-1)]
			hasMore = hasMore || i+1 < len(values)
		}
		f.command(argv)
	}
}

// values returns what a word may come to. There is always one.
func (f *follower) values(parts []syntax.WordPart) []string {
	values := []string{""}
	for _, part := range parts {
		var joined []string
		for _, ending := range f.partValues(part) {
			for _, start := range values {
				if len(joined) < maxValues && len(start)+len(ending) <= maxWord {
					joined = append(joined, start+ending)
				}
			}
		}
		if len(joined) == 0 {
			return []string{unknown}
		}
		values = joined
	}
	return values
}

func (f *follower) partValues(part syntax.WordPart) []string {
	switch part := part.(type) {
	case *syntax.Lit:
		return []string{strings.ReplaceAll(part.Value, `\`, "")}
	case *syntax.SglQuoted:
		return []string{part.Value}
	case *syntax.DblQuoted:
		return f.values(part.Parts)
	case *syntax.ParamExp:
		if part.Param == nil {
			break
		}
		if part.Exp != nil && part.Exp.Op == syntax.DefaultUnsetOrNull && part.Exp.Word != nil {
			return append(f.values(part.Exp.Word.Parts), f.variables[part.Param.Value]...)
		}
		if part.Param.Value == "HOME" {
			return []string{f.Config.Host.Home}
		}
		if known := f.variables[part.Param.Value]; known != nil && part.Exp == nil {
			return known
		}
	}
	return []string{unknown}
}

const (
	// wrappers run the command that follows their options.
	wrappers = `exec env command time nice nohup xargs sudo timeout cross-env dotenv npx bunx pnpx uvx`
	// runners do the same after "run" or "exec".
	runners = "uv poetry pipenv pdm hatch bundle mise direnv rye pixi"
)

// command follows one simple command.
func (f *follower) command(argv []string) {
	f.steps++
	if len(argv) == 0 || f.steps > maxSteps {
		return
	}
	program, args := path.Base(argv[0]), argv[1:]
	if strings.Contains(argv[0], "/") {
		f.run(argv[0], false)
	} else {
		f.runFromPath(argv[0])
	}
	switch {
	case program == "cd" || program == "pushd":
		f.enter(operands(args))
	case program == "eval":
		f.readShell(strings.Join(args, " "))
	case program == "ts-node":
		f.interpret(program, args)
	case wordlist.Has("run-s run-p npm-run-all", program):
		for _, script := range args {
			f.packageManager("npm", []string{"run", script})
		}
	case wordlist.Has(wrappers, program):
		f.command(operands(args))
	case wordlist.Has(runners, program) && len(args) > 0 && wordlist.Has("run exec", args[0]):
		rest := operands(args[1:])
		f.interpret(program, rest) // as in `uv run check.py`
		f.command(rest)
	case trust.IsShell(program):
		f.shell(args)
	case trust.IsInterpreter(program):
		f.interpret(program, args)
		f.tool(program, args) // bun is a package manager too
	default:
		f.tool(program, args)
	}
}

// runFromPath looks for a program in the folders that the script has put on PATH.
func (f *follower) runFromPath(program string) {
	for _, value := range f.variables["PATH"] {
		for dir := range strings.SplitSeq(value, ":") {
			if dir != "" && dir != unknown {
				f.run(dir+"/"+program, false)
			}
		}
	}
}

// operands drops the options, assignments and numbers at the start.
func operands(args []string) []string {
	for len(args) > 0 {
		isNumber := strings.Trim(args[0], "0123456789s") == ""
		if !strings.HasPrefix(args[0], "-") && !strings.Contains(args[0], "=") && !isNumber && args[0] != "pipefail" {
			break
		}
		args = args[1:]
	}
	return args
}

func (f *follower) enter(args []string) {
	if len(args) == 0 {
		return
	}
	for _, name := range f.locate(args[0]) {
		if len(f.dirs) < maxDirs && !slices.Contains(f.dirs, name) && f.resolver.Resolve(name).Mode.IsDir() {
			f.dirs = append(f.dirs, name)
		}
	}
	if args[0] == unknown && f.script != "" { // as in cd "$(dirname "$0")"
		f.enter([]string{path.Dir(f.script)})
	}
}

func (f *follower) shell(args []string) {
	rest := operands(args)
	isCommandFlag := func(arg string) bool {
		return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.HasSuffix(arg, "c")
	}
	if at := slices.IndexFunc(args[:len(args)-len(rest)], isCommandFlag); at >= 0 && at+1 < len(args) {
		f.readShell(strings.ReplaceAll(args[at+1], unknown, "${unknown}"))
	} else if len(rest) > 0 {
		f.run(rest[0], true)
	}
}

// interpret follows the script or module that an interpreter is given.
func (f *follower) interpret(program string, args []string) {
	for i, arg := range args {
		switch {
		case wordlist.Has("--test test --check -c -e -l lint fmt check", arg):
			return // the files are only tested or checked
		case arg == "-m" && i+1 < len(args):
			f.runModule(strings.ReplaceAll(args[i+1], ".", "/"))
			f.tool(args[i+1], args[i+2:])
			return
		case strings.HasPrefix(arg, "-") || (arg == "run" && wordlist.Has("deno bun", program)):
		case i > 0 && wordlist.Has("-r --require --import --loader", args[i-1]):
			f.runModule(arg)
		case wordlist.Has(runners, program) && path.Ext(arg) == "":
			return
		default:
			f.runModule(arg)
			return
		}
	}
}
