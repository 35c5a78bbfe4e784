package hostruns

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/formats"
	"github.com/cordon/cordon/internal/feature/trust"
)

const manifestName = "package.json"

// tool follows a program that takes its commands from a file of the project.
func (f *follower) tool(program string, args []string) {
	for i, arg := range args {
		if wordlist.Has("-C --prefix --directory --cwd --dir", arg) {
			f.enter(args[i+1:])
		}
	}
	switch program {
	case "npm", "pnpm", "yarn", "bun":
		f.packageManager(program, args)
	case "make", "gmake", "just":
		f.taskRunner(program, args)
	case "lint-staged":
		f.lintStaged()
	case "pre-commit", "pre_commit", "prek":
		f.eachFile(trust.ImplicitFiles("pre-commit"), func(text string) { f.readKeys(text, "entry") })
	case "lefthook":
		f.lefthook()
	case "run-parts":
		for _, dir := range operands(args) {
			f.run(dir+"/*", false)
		}
	case "source_env", "source_env_if_exists": // direnv's
		for _, file := range args {
			f.run(file, true)
		}
	case "go":
		f.goRun(args)
	}
}

func (f *follower) goRun(args []string) {
	if len(args) == 0 || args[0] != "run" {
		return
	}
	if targets := operands(args[1:]); len(targets) > 0 {
		f.run(targets[0], false)
		f.run(targets[0]+"/*.go", false)
	}
}

// readHookRunner knows the stubs that hook managers install, which start their program through variables.
func (f *follower) readHookRunner(text string) {
	if strings.Contains(text, "hook-impl") {
		f.tool("pre-commit", nil)
		f.shadowedModules(preCommitImports)
	}
	if strings.Contains(text, "call_lefthook") {
		f.lefthook()
	}
}

// preCommitImports are pre-commit's own module, what it depends on, and what those import of the standard library.
const preCommitImports = `pre_commit cfgv identify nodeenv virtualenv yaml argparse base64 bisect bz2 concurrent
	configparser contextlib copy csv datetime email fnmatch functools hashlib importlib json locale logging lzma math
	multiprocessing pathlib pickle platform queue random re selectors shlex shutil signal socket sqlite3 string
	subprocess tarfile tempfile textwrap threading tokenize traceback typing urllib zipfile`

// shadowedModules notes the files that `python -m` would import in place of some modules, as it looks in the working
// folder first.
func (f *follower) shadowedModules(modules string) {
	const mostEntries = 10_000
	top := f.dirs[0]
	entries, _, _ := hostfs.List(top, mostEntries)
	for _, entry := range entries {
		module, ending, _ := strings.Cut(entry.Name(), ".")
		if !wordlist.Has(modules, module) {
			continue
		}
		if ending == "py" || ending == "pyc" || path.Ext(entry.Name()) == ".so" {
			f.note(top + "/" + entry.Name())
		}
		for _, name := range f.locate(top + "/" + entry.Name() + "/__*__.*") {
			f.note(name)
		}
	}
}

// eachFile notes each of the names that exists, and reads it once.
func (f *follower) eachFile(names []string, use func(text string)) {
	for _, word := range names {
		for _, name := range f.locate(word) {
			if f.note(name) && f.isFirst(name) {
				f.within(name, use)
			}
		}
	}
}

func (f *follower) lefthook() {
	var configs []string
	for name := range strings.FieldsSeq("lefthook .lefthook .config/lefthook") {
		for ending := range strings.FieldsSeq(".yml .yaml .toml .json -local.yml -local.yaml -local.toml -local.json") {
			configs = append(configs, name+ending)
		}
	}
	f.eachFile(configs, f.readLefthook)
}

func (f *follower) readLefthook(text string) {
	f.readKeys(text, "run files")
	folders := append(valuesOf(text, "source_dir source_dir_local"), ".lefthook", ".lefthook-local")
	for _, folder := range folders {
		for _, hook := range f.locate(folder + "/*") {
			f.run(hook+"/*", false)
		}
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(` ,[]"'`, r) }
	f.eachFile(strings.FieldsFunc(strings.Join(valuesOf(text, "extends"), " "), isSeparator), f.readLefthook)
}

// readKeys follows the commands under some keys of a config file.
func (f *follower) readKeys(text, keys string) {
	for _, root := range valuesOf(text, "root") {
		f.enter([]string{root})
	}
	for _, command := range valuesOf(text, keys) {
		f.readShell(command)
		if words := strings.Fields(command); len(words) > 0 && path.Ext(words[0]) != "" {
			f.run(words[0], false) // pre-commit's "script" needs no ./
		}
	}
}

// valuesOf returns the strings under some keys, in YAML's block style or in TOML or JSON with a key on each line.
func valuesOf(text, keys string) (values []string) {
	const maxValue = 16 << 10
	open := -1 // the column of the key whose value may go on
	var separator string
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " \t")
		if open >= 0 && (len(line)-len(content) > open || content == "\n") {
			if last := &values[len(values)-1]; len(*last) < maxValue {
				*last += separator + strings.TrimSpace(content)
			}
			continue
		}
		open = -1
		content = strings.TrimLeft(content, "- ")
		at := strings.IndexAny(content, ":=")
		if at < 0 || !wordlist.Has(keys, strings.Trim(content[:at], `" `)) {
			continue
		}
		value := strings.TrimSpace(content[at+1:])
		open, separator = len(line)-len(content), " "
		if strings.HasPrefix(value, "|") {
			separator = "\n"
		}
		if strings.Trim(value, "|>+-") == "" {
			value = ""
		}
		values = append(values, value)
	}
	for i, value := range values {
		value = strings.TrimSuffix(strings.TrimSpace(value), ",")
		if len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1] {
			value = value[1 : len(value)-1]
		}
		values[i] = value
	}
	return values
}

// taskRunner follows the recipes of the targets that make or just is asked for, and of those that they depend on.
func (f *follower) taskRunner(program string, args []string) {
	files := trust.ImplicitFiles(program)
	var targets []string
	for i, arg := range args {
		switch {
		case i > 0 && wordlist.Has("-f --file --justfile", args[i-1]):
			files = []string{arg}
		case !strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") && (i == 0 || args[i-1] != "-C"):
			targets = append(targets, arg)
		}
	}
	for _, word := range files {
		for _, name := range f.locate(word) {
			if f.note(name) {
				f.within(name, func(text string) { f.readRecipes(text, targets) })
			}
		}
	}
}

// readRecipes takes the first target if there are no targets.
func (f *follower) readRecipes(text string, targets []string) {
	recipes, needs := map[string][]string{}, map[string][]string{}
	var current []string
	f.steps += len(text) >> 8
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		names, rest, isRule := strings.Cut(line, ":")
		if line[0] == '\t' || line[0] == ' ' {
			for _, name := range current {
				recipes[name] = append(recipes[name], strings.TrimLeft(line, " \t@-+"))
			}
		} else if isRule && line[0] != '#' && line[0] != '.' && !strings.Contains(names+rest[:min(1, len(rest))], "=") {
			current = strings.Fields(names)
			current = current[:min(len(current), maxValues)]
			for _, name := range current {
				needs[name] = append(needs[name], rest)
			}
			if len(targets) == 0 {
				targets = slices.Clone(current)
			}
		}
	}
	for i := 0; i < min(len(targets), maxSteps); i++ {
		if f.isFirst(f.script + unknown + targets[i]) {
			targets = append(targets, strings.Fields(strings.Join(needs[targets[i]], " "))...)
			for _, line := range recipes[targets[i]] {
				f.readShell(strings.NewReplacer("$(MAKE)", "make", "$$", "$").Replace(line))
			}
		}
	}
}

func (f *follower) packageManager(program string, args []string) {
	for len(args) > 1 && wordlist.Has("-C --prefix --cwd --dir", args[0]) {
		args = args[2:]
	}
	args = operands(args)
	if len(args) == 0 {
		return
	}
	scripts := []string{args[0]}
	switch {
	case wordlist.Has("exec x dlx", args[0]):
		f.command(operands(args[1:]))
		return
	case wordlist.Has("run run-script", args[0]):
		f.packageManager(program, args[1:])
		return
	case wordlist.Has("install i ci", args[0]):
		scripts = []string{"install", "prepare"}
	case args[0] == "t":
		scripts = []string{"test"}
	case program != "npm" && f.isFirst(strings.Join(args, " ")):
		f.command(args) // the others also run an installed program by its name
	}
	for _, script := range scripts {
		f.readManifests("scripts "+script, func(keys []string) bool {
			if len(keys) != 2 || keys[0] != "scripts" {
				return false
			}
			fits, _ := path.Match(script, keys[1])
			return fits || keys[1] == "pre"+script || keys[1] == "post"+script
		})
	}
}

func (f *follower) lintStaged() {
	f.readManifests("lint-staged", func(keys []string) bool { return len(keys) > 0 && keys[0] == "lint-staged" })
	isManifest := func(name string) bool { return name == manifestName }
	configs := slices.DeleteFunc(trust.ImplicitFiles("lint-staged"), isManifest)
	f.eachFile(configs, func(text string) {
		for _, command := range commandsIn([]byte(text), func([]string) bool { return true }) {
			f.readShell(command)
		}
	})
}

// readManifests follows a part of each package.json in reach. The file counts as changed only if that part has.
func (f *follower) readManifests(part string, isInPart func(keys []string) bool) {
	for _, name := range f.locate(manifestName) {
		if !f.isFirst(name + unknown + part) {
			continue
		}
		f.within(name, func(text string) {
			f.steps += len(text) >> 8
			commands := commandsIn([]byte(text), isInPart)
			if len(commands) > 0 && f.isNewPart(name, part, commands, isInPart) {
				f.add(name, f.runBy)
			}
			for _, command := range commands {
				f.readShell(command)
			}
		})
	}
}

// isNewPart compares with the top package.json as it was. For any other, it goes by what earlier runs have seen.
func (f *follower) isNewPart(name, part string, commands []string, isInPart func([]string) bool) bool {
	isChanged := f.leadsToChange(f.resolver.Resolve(name))
	if name == f.workspace+"/"+manifestName {
		return isChanged && !slices.Equal(commands, commandsIn(f.manifest, isInPart))
	}
	if f.memory == nil {
		f.memory = journal.NewMemory(f.RecordsDir)
	}
	fact := "scripts " + approvals.Digest(fmt.Appendf(nil, "%q %q %q", name, part, commands))
	isKnown := f.memory.Has(fact)
	if !isKnown && !isChanged {
		_ = f.memory.Add(fact) // a failure only leads to a needless line
	}
	return isChanged && !isKnown
}

func commandsIn(data []byte, isInPart func(keys []string) bool) (commands []string) {
	leaves, _ := formats.Leaves(manifestName, data)
	for _, leaf := range leaves {
		if isInPart(leaf.Keys) {
			commands = append(commands, leaf.Values...)
		}
	}
	return commands
}
