package hostruns

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/formats"
	"github.com/cordon/cordon/internal/feature/trust"
)

// The bounds on what one hook or setting leads to.
const (
	maxDepth = 16
	maxSteps = 20_000
	maxDirs  = 16
)

// follower finds the files that one hook or setting runs. It goes by a word's place in its command, so that a file
// which is only linted or tested does not count.
type follower struct {
	*examination
	runBy string
	// dirs are where a relative path may start: the top of the work tree, and each folder that a script changes to.
	dirs []string
	// script is the file whose text is being read, or "".
	script string
	// variables has each value that a script has assigned to a name.
	variables    map[string][]string
	followed     map[string]bool
	depth, steps int
}

func (e *examination) followGit(top string) {
	for _, entry := range trust.GitEntries(e.Config.Host, top) {
		f := e.newFollower(top, entry.RunBy)
		if entry.File == "" {
			f.readShell(entry.Command)
		} else {
			f.readFile(entry.File, false) // the hook itself is protected
		}
	}
}

// hookConfigs are where agents and mise keep the commands that they run unasked.
const hookConfigs = `.claude/settings.json .claude/settings.local.json .codex/hooks.json .gemini/settings.json
	.cursor/hooks.json .windsurf/hooks.json .github/hooks/*.json mise.toml .mise.toml mise.local.toml`

// followTools follows what direnv, mise and agents' hooks run in a folder.
func (e *examination) followTools(top string) {
	e.newFollower(top, ".envrc").readFile(top+"/.envrc", true)
	for pattern := range strings.FieldsSeq(hookConfigs) {
		f := e.newFollower(top, "")
		for _, name := range f.locate(pattern) {
			f.runBy = name[len(top)+1:]
			f.within(name, f.readHooks)
		}
	}
}

func (f *follower) readHooks(text string) {
	leaves, _ := formats.Leaves(f.script, []byte(text))
	for _, leaf := range leaves {
		keys := " " + strings.Join(leaf.Keys, " ") + " "
		for _, value := range leaf.Values {
			if strings.Contains(keys, " _ source ") {
				f.run(value, true)
			} else if containsAny(keys, " hooks ", " statusLine ", " apiKeyHelper ") {
				f.readShell(value)
			}
		}
	}
}

func (e *examination) newFollower(top, runBy string) *follower {
	return &follower{
		examination: e, runBy: runBy, dirs: []string{top},
		variables: map[string][]string{}, followed: map[string]bool{},
	}
}

// isFirst reports whether key has not been followed yet, and may be now.
func (f *follower) isFirst(key string) bool {
	if f.followed[key] || f.depth > maxDepth {
		return false
	}
	f.followed[key] = true
	return true
}

// locate returns the paths that a word may name. Whatever precedes an unknown part is taken for a folder.
func (f *follower) locate(word string) (names []string) {
	starts := f.dirs
	if at := strings.LastIndex(word, unknown); at >= 0 {
		word = word[at+1:]
		if !strings.HasPrefix(word, "/") {
			return nil
		}
		starts = append(slices.Clip(starts), path.Dir(f.script))
	} else if path.IsAbs(word) {
		starts = []string{""}
	} else if inHome, isInHome := strings.CutPrefix(word, "~/"); isInHome {
		starts, word = []string{f.Config.Host.Home}, inHome
	}
	for _, start := range starts {
		f.steps++
		if start != "." && word != "" && f.steps < maxSteps {
			names = append(names, f.expand(path.Clean(start+"/"+word))...)
		}
	}
	return names
}

// expand matches a pattern in the last name of a path.
func (f *follower) expand(name string) (names []string) {
	const mostEntries = 1000
	dir, glob := path.Split(name)
	if !strings.Contains(glob, "*") {
		return []string{name}
	}
	entries, _, _ := hostfs.List(dir, mostEntries)
	f.steps += len(entries)
	for _, entry := range entries {
		if fits, _ := path.Match(glob, entry.Name()); fits {
			names = append(names, dir+entry.Name())
		}
	}
	return names
}

// run notes the files that a word names, and follows what they run.
func (f *follower) run(word string, byShell bool) {
	for _, name := range f.locate(word) {
		if f.note(name) {
			f.readFile(name, byShell)
		}
	}
}

// note adds a file if it has changed, and reports whether it is one of the project's own.
func (f *follower) note(name string) bool {
	place := f.resolver.Resolve(name)
	dir := path.Dir(name)
	isInstalled := isInPackages(name) || (path.Base(dir) == "bin" && exists(path.Dir(dir)+"/"+venvConfig))
	if isInstalled || (place.Exists && !place.Mode.IsRegular()) {
		return false
	}
	if f.leadsToChange(place) && !f.isProtected(place.Path) {
		f.add(place.Path, f.runBy)
	}
	return place.Exists
}

// isProtected reports whether a path has a protected name. Such a file changes only to what the host had, or by review.
func (f *follower) isProtected(name string) bool {
	for ; f.IsWalled && name != f.workspace && paths.Within(name, f.workspace); name = path.Dir(name) {
		if paths.ProtectionOf(name) != "" {
			return true
		}
	}
	return false
}

// within calls use with a file's text, as the current script.
func (f *follower) within(name string, use func(text string)) {
	data, err := hostfs.ReadFile(name, maxFileSize)
	if err != nil {
		return
	}
	outer := f.script
	f.script = name
	use(hostfs.PlainText(string(data)))
	f.script = outer
}

func (f *follower) readFile(name string, byShell bool) {
	if !f.isFirst(name) {
		return
	}
	f.within(name, func(text string) {
		switch program := interpreterOf(name, text); {
		case strings.HasPrefix(text, "\x7fELF"):
		case byShell || trust.IsShell(program):
			f.readHookRunner(text)
			f.readShell(text)
		default:
			f.readProgram(text, strings.HasPrefix(program, "python"))
		}
	})
}

// interpreterOf returns the program that a script's first line names, or else guesses by its extension.
func interpreterOf(name, text string) string {
	first, _, _ := strings.Cut(text, "\n")
	if line, hasLine := strings.CutPrefix(first, "#!"); hasLine {
		for word := range strings.FieldsSeq(line) {
			if path.Base(word) != "env" && word[0] != '-' {
				return path.Base(word)
			}
		}
	}
	switch path.Ext(name) {
	case "", ".sh", ".bash":
		return "sh"
	case ".py":
		return "python"
	}
	return ""
}

// readProgram follows a script in another language to the scripts that it starts, and the modules that it imports from
// its own folder. Modules elsewhere are the project's source.
func (f *follower) readProgram(text string, isPython bool) {
	dir := path.Dir(f.script)
	hasOwnFolder := dir != f.dirs[0] && !wordlist.Has("src lib test tests", path.Base(dir))
	f.depth++
	defer func() { f.depth-- }()
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if isPython && hasOwnFolder && len(words) > 1 && wordlist.Has("import from", words[0]) {
			f.runModule(dir + "/" + strings.ReplaceAll(strings.Trim(words[1], ".,"), ".", "/"))
		}
		quoted := strings.FieldsFunc(" "+line, func(r rune) bool { return r == '"' || r == '\'' || r == '`' })
		imports := containsAny(line, "require", "import", "from")
		var command []string
		for i := 1; i < len(quoted); i += 2 {
			switch {
			case imports && hasOwnFolder && strings.HasPrefix(quoted[i], "./"):
				f.runModule(dir + "/" + quoted[i])
			case startsProcess(line):
				command = append(command, quoted[i])
			}
		}
		if len(command) > 0 {
			f.readShell(strings.Join(command, " "))
		}
	}
}

func startsProcess(line string) bool {
	return containsAny(line, "exec", "spawn", "system", "subprocess.", "Popen", "check_call", "check_output")
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// runModule is run for a name that an interpreter may complete.
func (f *follower) runModule(word string) {
	for _, ending := range []string{"", ".js", ".ts", ".py", ".rb", "/index.js", "/__main__.py"} {
		f.run(word+ending, false)
	}
}
