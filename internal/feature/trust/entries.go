package trust

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// Entry is something that git starts in ordinary use: a hook's File, or a setting's shell Command.
type Entry struct {
	File, Command string
	// RunBy names it for a person.
	RunBy string
}

// commandSettings are the settings whose commands git runs unasked, with how to name each.
var commandSettings = []struct{ pattern, runBy string }{
	{"filter.*.clean", "git's * filter"}, {"filter.*.smudge", "git's * filter"}, {"filter.*.process", "git's * filter"},
	{"diff.*.command", "git's * diff driver"}, {"diff.*.textconv", "git's * diff driver"},
	{"diff.external", "git's diff driver"}, {"merge.*.driver", "git's * merge driver"},
	{"core.fsmonitor", "git's fsmonitor"}, {"hook.*.command", "git's * hook"},
}

// GitEntries returns what git starts in the work tree at top. Unlike a survey, it hashes and follows nothing.
func GitEntries(user gitconfig.Environment, top string) (entries []Entry) {
	gitDir := gitrepo.GitDir(top)
	if gitDir == "" {
		return nil
	}
	config := gitconfig.EveryScope(user)
	for _, file := range gitrepo.ConfigFiles(gitDir) {
		config.Load(file)
	}
	for _, setting := range config.Settings {
		pattern, name := setting.Split()
		for _, known := range commandSettings {
			if known.pattern == pattern {
				runBy := strings.Replace(known.runBy, "*", name, 1)
				entries = append(entries, Entry{Command: setting.Value, RunBy: runBy})
			}
		}
	}
	folders := []string{gitrepo.CommonDir(gitDir) + "/hooks"}
	for _, value := range config.Paths("core.hookspath") {
		dir := path.Clean(config.Path(value, top))
		folders = append(folders, dir)
		if path.Base(dir) == "_" {
			folders = append(folders, path.Dir(dir)) // husky's stubs run the hooks of the same name there
		}
	}
	for _, dir := range slices.Compact(folders) {
		found, _, _ := hostfs.List(dir, maxFiles)
		for _, file := range found {
			if wordlist.Has(hookNames, file.Name()) {
				entries = append(entries, Entry{File: dir + "/" + file.Name(), RunBy: "git's " + file.Name() + " hook"})
			}
		}
	}
	return entries
}

// ImplicitFiles returns the files that a program runs without their being named on its command line.
func ImplicitFiles(program string) []string {
	for _, implicit := range implicitFiles {
		if wordlist.Has(implicit.programs, program) {
			return strings.Fields(implicit.files)
		}
	}
	return nil
}

// IsShell reports whether a program takes its argument for a shell script.
func IsShell(program string) bool { return program == "." || wordlist.Has(shells, program) }

// IsInterpreter reports whether a program takes its argument for a script in another language.
func IsInterpreter(program string) bool {
	return wordlist.Has(interpreters, strings.TrimRight(program, "0123456789."))
}
