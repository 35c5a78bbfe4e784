package trust

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/formats"
)

func among(list, word string) bool {
	return strings.Contains(list, word) && slices.Contains(strings.Fields(list), word)
}

const (
	scriptTypes = ".sh .bash .zsh .fish .js .mjs .cjs .ts .mts .cts .py .rb .pl .php .lua .ps1 .jar .go .nix .awk .mk .wasm"
	// These take a script as an argument, whatever its name.
	shells       = "sh bash zsh dash source source_env source_env_if_exists source_up"
	interpreters = "node deno bun tsx python ruby perl php exec"
)

// recipes are what a program runs without naming it.
var recipes = []struct{ programs, files string }{
	{"make gmake", "GNUmakefile makefile Makefile"},
	{"just", "justfile Justfile .justfile"},
	{"pre-commit -mpre_commit pre_commit", ".pre-commit-config.yaml"},
	{"lefthook", "lefthook.yml lefthook.yaml .lefthook.yml lefthook-local.yml"},
	{"flake nix", "flake.nix shell.nix default.nix"},
	{"npm pnpm yarn bun", "package.json"},
	{"lint-staged", "package.json .lintstagedrc .lintstagedrc.json .lintstagedrc.js .lintstagedrc.cjs .lintstagedrc.mjs lint-staged.config.js lint-staged.config.cjs lint-staged.config.mjs"},
}

// commands returns the texts of a file in which it may name a script.
func (f *File) commands() (texts []string) {
	base := path.Base(f.Path)
	switch {
	// Cordon runs nothing of the workspace's on the host, and a debugger only what it is asked to.
	case f.isRun && !f.isSecret && !f.isBinary():
		return []string{f.text}
	case base == "cordon.toml" || base == paths.LockFile || base == "launch.json" || f.part == runConfigurations || f.isBinary():
	case paths.IsDotenv(base):
		return []string{f.keptText()} // which has the variables that load code
	case f.part == gitSettings:
		for _, s := range gitconfig.Parse(f.Content) {
			if !s.IsHarmless() {
				texts = append(texts, strings.TrimPrefix(s.Value, "!"))
			}
		}
	case isMarkdown(base):
		text := hostfs.PlainText(f.text)
		return append(markdownCommands(text), frontMatter(text))
	case among(".xml .iml", path.Ext(base)) && base != "watcherTasks.xml":
	default:
		leaves, isStructured := f.leaves()
		if !isStructured {
			return []string{f.text}
		}
		for _, s := range settingsOf(leaves) {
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
	return among(".md .mdc .markdown .txt", strings.ToLower(path.Ext(name)))
}

func frontMatter(text string) string {
	rest, has := strings.CutPrefix(text, "---\n")
	if !has {
		return ""
	}
	front, _, _ := strings.Cut(rest, "\n---")
	return front
}

// markdownCommands finds the hooks in front matter, and the commands whose output an agent puts in place of !`…`.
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

// mentions returns what may be paths in a text: each word, each quoted stretch, and the whole.
func mentions(text string) (words []string) {
	text = strings.ReplaceAll(hostfs.PlainText(text), "\x00", "")
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "#!") {
			continue
		}
		words = slices.AppendSeq(words, strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\"'`;|&()<>[]{},=:!\\", r) }))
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

// withoutRoot drops a first part such as $CLAUDE_PROJECT_DIR or ${workspaceFolder}.
func (v *survey) withoutRoot(word string) string {
	if paths.Within(word, v.workspace) {
		return "." + word[len(v.workspace):]
	} else if first, rest, has := strings.Cut(word, "/"); has && (first == "" || first[0] == '$') {
		return "./" + rest
	}
	return word
}

// follow adds the workspace's scripts that some texts of a file name.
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
	tried, runner := map[attempt]bool{}, ""
	for i, word := range words {
		before := strings.Join(words[max(i-2, 0):i], " ")
		if before == "make -f" {
			runner = "make"
		}
		names, isRun := candidates(v.withoutRoot(word), runner, strings.HasSuffix(before, "-m"))
		if before == "go run" {
			names = append(names, word+"/*.go")
		}
		byShell := isRun && among(shells, runner)
		if !strings.HasPrefix(word, "-") && word != "pipefail" {
			if runner = strings.TrimRight(path.Base(word), "0123456789."); word == "." {
				runner = "source"
			} else if runner == "" || !among(shells+" "+interpreters, runner) {
				runner = ""
			}
		}
		for _, name := range names {
			if key := (attempt{name, isRun}); !tried[key] {
				tried[key] = true
				for _, dir := range dirs {
					for _, match := range v.matches(path.Join(dir, name)) {
						v.addNamed(match, by, isRun, byShell, words)
					}
				}
			}
		}
	}
}

// startingPoints returns where a path may start: at any folder from the file's up, or at one that the file changes to.
func (v *survey) startingPoints(by *File, words []string) []string {
	dirs := []string{v.workspace}
	for dir := path.Dir(path.Join(v.workspace, by.Path)); paths.Within(dir, v.workspace) && dir != v.workspace; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	const mostDirs = 32
	for i, word := range words {
		if i > 0 && among("cd pushd cwd -C --prefix --directory", words[i-1]) && len(dirs) < mostDirs {
			if word == "$" && i+2 < len(words) {
				word = words[i+2] // after ${workspaceFolder}
			}
			if place := v.paths.Resolve(v.workspace + "/" + v.withoutRoot(word)); place.Mode.IsDir() && v.isOwn(place.Path) {
				dirs = append(dirs, place.Path)
			}
		}
	}
	return dirs
}

// candidates returns the files that a word may stand for, and whether they are run whatever they hold.
func candidates(word, runner string, isModule bool) (names []string, isRun bool) {
	for _, recipe := range recipes {
		if among(recipe.programs, path.Base(word)) {
			names = strings.Fields(recipe.files)
		}
	}
	switch {
	case names != nil:
		return append(names, word), true
	case strings.HasPrefix(word, "-") || len(word) > 1024:
		return nil, false
	case isModule && runner != "":
		word = strings.ReplaceAll(word, ".", "/")
		return []string{word + ".py", word + "/__main__.py", word + "/__init__.py"}, true
	case runner != "" || (strings.HasPrefix(word, ".") && strings.Contains(word, "/") && path.Ext(word) == ""):
		return []string{word, word + ".js", word + ".ts", word + "/index.js", word + "/__main__.py"}, runner != ""
	case strings.Contains(word, "/") || among(scriptTypes, path.Ext(word)):
		return []string{word}, false
	}
	return nil, false
}

// matches expands a * in the last name of a shell script or a Go file.
func (v *survey) matches(name string) (found []string) {
	dir, glob := path.Dir(name), path.Base(name)
	if !strings.Contains(glob, "*") || !among(".sh .bash .zsh .go", path.Ext(glob)) || !v.isOwn(v.paths.Resolve(dir).Path) {
		return []string{name}
	}
	for _, c := range list(dir) {
		if fits, _ := path.Match(glob, c.name); fits {
			found = append(found, dir+"/"+c.name)
		}
	}
	return found
}

func (v *survey) addNamed(name string, by *File, isRun, byShell bool, words []string) {
	if !paths.Within(name, v.workspace) || v.err != nil {
		return
	}
	place := v.paths.Resolve(name)
	if !place.Exists || !place.Mode.IsRegular() || (!isRun && !place.IsProgram() && !among(scriptTypes, path.Ext(name))) {
		return
	}
	reason := by.Path + namedReason
	if path.Base(name) == "package.json" {
		v.addScripts(name, reason, words)
		return
	}
	switch file := v.read(name, reason, whole); {
	case file == nil || file.isRun:
	case byShell && !file.isSecret:
		file.isRun, v.followed[name] = true, true
		v.follow(file, file.commands())
	case file.isShellScript() || among(".yaml .yml", path.Ext(name)) || strings.Contains(path.Base(name), "staged"):
		v.add(name, reason, whole)
	}
}

// addScripts follows only the package's scripts that are asked for, as the others name all its source.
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
		isAsked := slices.ContainsFunc([]string{first, strings.TrimPrefix(first, "pre"), strings.TrimPrefix(first, "post"), leaf.Keys[0]},
			func(script string) bool { return script != "scripts" && slices.Contains(asked, script) })
		if key := name + "\x00" + leaf.Keys[1]; isAsked && !v.followed[key] {
			v.followed[key] = true
			v.follow(file, leaf.Values)
		}
	}
}

func (f *File) isShellScript() bool {
	first, _, _ := strings.Cut(f.text, "\n")
	if strings.HasPrefix(first, "#!") {
		return slices.ContainsFunc(strings.Fields(first), func(word string) bool { return among("sh bash zsh dash", path.Base(word)) })
	}
	extension := path.Ext(f.Path)
	return among(".sh .bash .zsh .envrc .profile", extension) || strings.HasPrefix(extension, ".bash") || strings.HasPrefix(extension, ".z") && extension != ".zip" || (extension == "" && !strings.HasSuffix(strings.ToLower(f.Path), "file"))
}

const namedReason = " names it"

// ForAgents returns the files that an agent acts on. If there are any, those that some file names are among them.
func ForAgents(files []*File) []*File {
	isConfig := func(f *File) bool {
		return f.Reason == paths.ProtectionOf(".claude") || f.Reason == paths.ProtectionOf(".mcp.json") ||
			slices.ContainsFunc(strings.Split(f.Path, "/"), func(name string) bool { return paths.ProtectionOf(name) == paths.ProtectionOf(".claude") })
	}
	var config, named []*File
	for _, f := range files {
		if isConfig(f) {
			config = append(config, f)
		} else if strings.HasSuffix(f.Reason, namedReason) {
			named = append(named, f)
		}
	}
	if len(config) == 0 {
		return nil
	}
	return append(config, named...)
}
