package trust

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/formats"
)

const (
	scriptTypes = `.sh .bash .zsh .fish .js .mjs .cjs .ts .mts .cts .py .rb .pl .php .lua .ps1 .jar .go .nix .awk
		.mk .wasm`
	// Shells and interpreters run their argument as a script, whatever its name.
	shells       = "sh bash zsh dash source source_env source_env_if_exists source_up"
	interpreters = "node deno bun tsx python ruby perl php exec"
)

// implicitFiles lists the files that a program runs without their being named on its command line.
var implicitFiles = []struct{ programs, files string }{
	{"make gmake", "GNUmakefile makefile Makefile"},
	{"just", "justfile Justfile .justfile"},
	{"pre-commit -mpre_commit pre_commit", ".pre-commit-config.yaml"},
	{"lefthook", "lefthook.yml lefthook.yaml .lefthook.yml lefthook-local.yml"},
	{"flake nix", "flake.nix shell.nix default.nix"},
	{"npm pnpm yarn bun", "package.json"},
	{"lint-staged", `package.json .lintstagedrc .lintstagedrc.json .lintstagedrc.js .lintstagedrc.cjs
		.lintstagedrc.mjs lint-staged.config.js lint-staged.config.cjs lint-staged.config.mjs`},
}

// commands returns the parts of a file that may name a script.
func (f *File) commands() (texts []string) {
	base := path.Base(f.Path)
	switch {
	case f.isRun && !f.isSecret && !f.isBinary():
		return []string{f.text}
	case base == "cordon.toml" || base == paths.LockFile:
	// Cordon runs nothing of the workspace's on the host.
	case base == "launch.json" || f.part == runConfigurations || strings.HasSuffix("/"+f.Path, "/.zed/debug.json"):
	// A debugger runs only what the user asks it to.
	case strings.Contains("/"+f.Path, "/.yarn/"):
	// These are whole programs, bundled into one file each.
	case f.Reason == paths.ProtectionOf(".devcontainer") && !strings.HasSuffix(base, "devcontainer.json"):
	// The rest of the folder runs in the container. A script that initializeCommand hands to a shell is isRun.
	case f.isBinary():
	case paths.IsDotenv(base):
		return []string{f.maskedText()} // only the variables that load code are left in it
	case f.part == gitSettings:
		for _, s := range gitconfig.Parse(f.Content) {
			if !s.IsHarmless() {
				texts = append(texts, strings.TrimPrefix(s.Value, "!"))
			}
		}
	case isMarkdown(base):
		text := hostfs.PlainText(f.text)
		return append(markdownCommands(text), frontMatter(text))
	case wordlist.Has(".xml .iml", path.Ext(base)) && base != "watcherTasks.xml":
	case isYAML(base):
		return withoutFileFilters(f.text)
	default:
		leaves, isStructured := f.leaves()
		if !isStructured {
			return []string{f.text}
		}
		for _, s := range f.unasked(settingsOf(leaves)) {
			keys := strings.Split(s.key, ".")
			if keys[len(keys)-1] == "cwd" {
				texts = append(texts, "cd")
			}
			if !slices.Contains(keys, "permission") && keys[0] != "permissions" {
				texts = append(append(texts, s.value), s.words...)
			}
		}
	}
	return texts
}

func isMarkdown(name string) bool {
	return wordlist.Has(".md .mdc .markdown .txt", strings.ToLower(path.Ext(name)))
}

func frontMatter(text string) string {
	rest, has := strings.CutPrefix(text, "---\n")
	if !has {
		return ""
	}
	front, _, _ := strings.Cut(rest, "\n---")
	return front
}

// markdownCommands finds the hooks in a file's front matter, and the commands in !`…`, which an agent runs to put
// their output in the text.
func markdownCommands(text string) (commands []string) {
	for line := range strings.Lines(frontMatter(text)) {
		if command, is := strings.CutPrefix(strings.TrimLeft(line, " -"), "command:"); is {
			commands = append(commands, strings.TrimSpace(command))
		}
	}
	for _, marks := range [][2]string{{"!`", "`"}, {"```!", "```"}} {
		for _, rest := range strings.Split(text, marks[0])[1:] {
			command, _, _ := strings.Cut(rest, marks[1])
			commands = append(commands, strings.TrimSpace(command))
		}
	}
	return commands
}

// mentions returns everything in a text that may be a path: each word, and each stretch between quotes.
func mentions(text string) (words []string) {
	text = strings.ReplaceAll(hostfs.PlainText(text), "\x00", "")
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "#!") {
			continue
		}
		isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\"'`;|&()<>[]{},=:!\\", r) }
		words = slices.AppendSeq(words, strings.FieldsFuncSeq(line, isSeparator))
		for _, quote := range []string{`"`, "'"} {
			for stretch := range strings.SplitSeq(line, quote) {
				if strings.ContainsAny(stretch, " ()[]") && strings.Contains(stretch, ".") {
					words = append(words, "", stretch)
				}
			}
		}
	}
	return words
}

// withoutRoot makes a path relative: it drops the workspace's own path, or a first part such as
// $CLAUDE_PROJECT_DIR or ${workspaceFolder}.
func (v *survey) withoutRoot(word string) string {
	if paths.Within(word, v.workspace) {
		return "." + word[len(v.workspace):]
	}
	if first, rest, has := strings.Cut(word, "/"); has && (first == "" || first[0] == '$') {
		return "./" + rest
	}
	return word
}

// follow adds the workspace's scripts that are named in texts, which come from the file `by`.
func (v *survey) follow(by *File, texts []string) {
	var words []string
	for _, text := range texts {
		words = append(words, mentions(text)...)
	}
	dirs := v.startingPoints(by, words)
	type attempt struct {
		name  string
		isRun bool
	}
	tried := map[attempt]bool{}
	runner := "" // the program that takes the current word as its script, if any
	for i, word := range words {
		before := strings.Join(words[max(i-2, 0):i], " ")
		if before == "make -f" {
			runner = "make"
		}
		names, isRun := candidates(v.withoutRoot(word), runner, before)
		if before == "go run" {
			names = append(names, word+"/*.go")
		}
		use := onlyNamed
		if isRun && wordlist.Has(shells, runner) {
			use = runByShell
		} else if isRun {
			use = runByProgram
		}
		runner = runnerAfter(word, runner)
		for _, name := range names {
			key := attempt{name, isRun}
			if tried[key] {
				continue
			}
			tried[key] = true
			for _, dir := range dirs {
				for _, match := range v.matches(path.Join(dir, name)) {
					v.addNamed(match, by, use, words)
				}
			}
		}
	}
}

// usage says what a command does with a file that it names.
type usage uint8

const (
	onlyNamed usage = iota // it counts only if it is executable, or has a script's extension
	runByProgram
	runByShell
)

// runnerAfter returns the shell or interpreter that would run the word after this one, or "". Options leave the
// current runner in place.
func runnerAfter(word, current string) string {
	if strings.HasPrefix(word, "-") || word == "pipefail" {
		return current
	}
	if word == "." {
		return "source"
	}
	program := strings.TrimRight(path.Base(word), "0123456789.") // as in python3.12
	if wordlist.Has(shells, program) || wordlist.Has(interpreters, program) {
		return program
	}
	return ""
}

// startingPoints returns the folders that a relative path in a file may start from: the file's own, those above
// it in the workspace, and those that the file changes to.
func (v *survey) startingPoints(by *File, words []string) []string {
	dirs := []string{v.workspace}
	dir := path.Dir(path.Join(v.workspace, by.Path))
	for ; paths.Within(dir, v.workspace) && dir != v.workspace; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	const maxDirs = 32
	for i, word := range words {
		if i > 0 && wordlist.Has("cd pushd cwd -C --prefix --directory", words[i-1]) && len(dirs) < maxDirs {
			if word == "$" && i+2 < len(words) {
				word = words[i+2] // after ${workspaceFolder}
			}
			place := v.resolver.Resolve(v.workspace + "/" + v.withoutRoot(word))
			if place.Mode.IsDir() && v.isInside(place.Path) {
				dirs = append(dirs, place.Path)
			}
		}
	}
	return dirs
}

// candidates returns the files that a word may stand for, and whether they are run whatever they hold. before is the
// two words before it.
func candidates(word, runner, before string) (names []string, isRun bool) {
	for _, implicit := range implicitFiles {
		if wordlist.Has(implicit.programs, path.Base(word)) {
			names = strings.Fields(implicit.files)
		}
	}
	switch {
	case names != nil:
		return append(names, word), true
	case strings.HasPrefix(word, "-") || len(word) > 1024:
		return nil, false
	case strings.HasSuffix(before, "-m") && runner != "":
		word = strings.ReplaceAll(word, ".", "/")
		return []string{word + ".py", word + "/__main__.py", word + "/__init__.py"}, true
	case runner != "" || (strings.HasPrefix(word, ".") && strings.Contains(word, "/") && path.Ext(word) == ""):
		return []string{word, word + ".js", word + ".ts", word + "/index.js", word + "/__main__.py"}, runner != ""
	case strings.Contains(word, "/") || wordlist.Has(scriptTypes, path.Ext(word)):
		return []string{word}, false
	}
	return nil, false
}

// matches expands a * in the last name of a shell script or a Go file.
func (v *survey) matches(name string) (found []string) {
	dir, glob := path.Dir(name), path.Base(name)
	isPattern := strings.Contains(glob, "*") && wordlist.Has(".sh .bash .zsh .go", path.Ext(glob))
	if !isPattern || !v.isInside(v.resolver.Resolve(dir).Path) {
		return []string{name}
	}
	for _, c := range listDir(dir) {
		if fits, _ := path.Match(glob, c.name); fits {
			found = append(found, dir+"/"+c.name)
		}
	}
	return found
}

// addNamed adds a file that `by` names, if it is a script. words are all the words of the commands in `by`.
func (v *survey) addNamed(name string, by *File, use usage, words []string) {
	if !paths.Within(name, v.workspace) || v.err != nil {
		return
	}
	place := v.resolver.Resolve(name)
	isScript := use != onlyNamed || place.IsProgram() || wordlist.Has(scriptTypes, path.Ext(name))
	if !place.Exists || !place.Mode.IsRegular() || !isScript {
		return
	}
	reason := by.Path + namedReason
	if path.Base(name) == "package.json" {
		v.addScripts(name, reason, words)
		return
	}
	file := v.read(name, reason, whole)
	switch {
	case file == nil || file.isRun:
	case use == runByShell && !file.isSecret:
		file.isRun = true
		v.followed[name] = true
		v.follow(file, file.commands())
	case file.isShellScript() || isYAML(name) || strings.Contains(path.Base(name), "staged"):
		v.add(name, reason, whole)
	}
}

// addScripts adds a package.json. It follows only the scripts that the asking command mentions, because the others,
// such as "start", would lead to all of the package's source.
func (v *survey) addScripts(name, reason string, asked []string) {
	file := v.read(name, reason, packageScripts)
	if file == nil {
		return
	}
	leaves, _ := formats.Leaves(name, file.Content)
	if slices.Contains(asked, "ci") || slices.Contains(asked, "install") || slices.Contains(asked, "i") {
		asked = append(slices.Clip(asked), "install", "prepare")
	}
	for _, leaf := range leaves {
		if len(leaf.Keys) != 2 || (leaf.Keys[0] != "scripts" && !slices.Contains(asked, leaf.Keys[0])) {
			continue
		}
		first, _, _ := strings.Cut(leaf.Keys[1], ":")
		spellings := []string{first, strings.TrimPrefix(first, "pre"), strings.TrimPrefix(first, "post"), leaf.Keys[0]}
		isAsked := slices.ContainsFunc(spellings, func(script string) bool {
			return script != "scripts" && slices.Contains(asked, script)
		})
		if key := name + "\x00" + leaf.Keys[1]; isAsked && !v.followed[key] {
			v.followed[key] = true
			v.follow(file, leaf.Values)
		}
	}
}

func (f *File) isShellScript() bool {
	first, _, _ := strings.Cut(f.text, "\n")
	if strings.HasPrefix(first, "#!") {
		isShell := func(word string) bool { return wordlist.Has("sh bash zsh dash", path.Base(word)) }
		return slices.ContainsFunc(strings.Fields(first), isShell)
	}
	extension := path.Ext(f.Path)
	if extension == "" {
		return !strings.HasSuffix(strings.ToLower(f.Path), "file") // not a Makefile, a Dockerfile or the like
	}
	return wordlist.Has(".sh .envrc .profile", extension) || strings.HasPrefix(extension, ".bash") ||
		(strings.HasPrefix(extension, ".z") && extension != ".zip")
}

const namedReason = " names it"
