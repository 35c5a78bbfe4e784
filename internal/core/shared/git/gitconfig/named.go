package gitconfig

import (
	"path"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// This file finds the files that a config makes git run.

// hookNames are from githooks(5).
const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
	commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive
	post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman
	p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change`

// programKeys name a program that git starts by itself. Filters, drivers and aliases are not among them: those are
// often a project's own scripts, which everyday work edits.
const programKeys = `core.fsmonitor core.sshcommand core.askpass core.editor core.pager core.gitproxy
	core.alternaterefscommand sequence.editor credential.helper credential.*.helper gpg.program gpg.*.program
	gpg.*.defaultkeycommand diff.external interactive.difffilter gc.recentobjectshook uploadpack.packobjectshook
	remote.*.uploadpack remote.*.receivepack difftool.*.path mergetool.*.path browser.*.path man.*.path`

// RunPath is a file that git runs, or a folder of such files.
type RunPath struct {
	// Key is the setting that names it.
	Key string
	// Name is as the config spells it. A relative one starts at the top of a work tree.
	Name string
}

// HooksKey is the Key of a RunPath for hooks.
const HooksKey = "core.hooksPath"

// Reason says why the path is protected.
func (p RunPath) Reason() string {
	if p.Key == HooksKey {
		return "git runs its hooks (" + HooksKey + ")"
	}
	return "git runs it (" + p.Key + ")"
}

// RunPaths returns what the settings make git run, also those that a later one overrides.
func (l *Loader) RunPaths() (found []RunPath) {
	for _, s := range l.Settings {
		pattern, _ := s.Split()
		switch {
		case s.Value == "":
		case s.Key == "core.hookspath":
			for _, name := range hookPaths(s.Value) {
				found = append(found, RunPath{HooksKey, name})
			}
		case s.Key == "init.templatedir":
			found = append(found, RunPath{s.Key, s.Value + "/hooks"}, RunPath{s.Key, s.Value + "/config"})
		case wordlist.Has(programKeys, pattern), strings.HasPrefix(s.Key, "pager."):
			if name := programOf(s.Value); strings.Contains(name, "/") {
				found = append(found, RunPath{s.Key, name})
			}
		}
	}
	return found
}

// hookPaths returns a hooks folder, or each hook's own name if the folder is the work tree or lies above it.
func hookPaths(value string) (names []string) {
	for _, folder := range PossiblePaths(value) {
		if base := path.Base(path.Clean(folder)); folder == "" || (base != "." && base != "..") {
			names = append(names, folder)
			continue
		}
		for hook := range strings.FieldsSeq(hookNames) {
			names = append(names, folder+"/"+hook)
		}
	}
	return names
}

// programOf returns the first word of a shell command.
func programOf(command string) string {
	command = strings.TrimLeft(command, "! \t")
	end := " "
	if strings.HasPrefix(command, `"`) || strings.HasPrefix(command, "'") {
		end, command = command[:1], command[1:]
	}
	word, _, _ := strings.Cut(command, end)
	for _, home := range []string{"$HOME/", "${HOME}/"} {
		if rest, found := strings.CutPrefix(word, home); found {
			return "~/" + rest
		}
	}
	return word
}

// Environment is the user's, on the host.
type Environment interface {
	Folders
	Getenv(name string) (string, bool)
}

// systemFiles are where the usual builds of git keep the system's config.
const systemFiles = "/etc/gitconfig /usr/local/etc/gitconfig /opt/homebrew/etc/gitconfig"

// EveryScope loads all that git on the host may read besides a repository's own config. It takes each condition to
// hold, since a sandbox can add a remote or switch the branch. It also reads the files that a variable switches off,
// since the user's next shell may lack the variable.
func EveryScope(env Environment) *Loader {
	l := &Loader{Home: env.PathVariable("HOME", ""), EveryInclude: true}
	files := append(strings.Fields(systemFiles), env.PathVariable("GIT_CONFIG_SYSTEM", ""),
		env.XDG("CONFIG", "git/config"), env.PathVariable("", ".config/git/config"), env.PathVariable("", ".gitconfig"),
		env.PathVariable("GIT_CONFIG_GLOBAL", ""))
	for _, file := range files {
		if file != "" {
			l.Load(file)
		}
	}
	l.Add(fromEnvironment(env), "")
	if templates := env.PathVariable("GIT_TEMPLATE_DIR", ""); templates != "" {
		l.Settings = append(l.Settings, Setting{"init.templatedir", templates})
	}
	return l
}

// fromEnvironment returns the settings of GIT_CONFIG_COUNT, and those that `git -c` hands to its children.
func fromEnvironment(env Environment) (settings []Setting) {
	text, _ := env.Getenv("GIT_CONFIG_COUNT")
	count, _ := strconv.Atoi(strings.TrimSpace(text))
	for i := range count {
		key, isSet := env.Getenv("GIT_CONFIG_KEY_" + strconv.Itoa(i))
		if !isSet {
			break
		}
		value, _ := env.Getenv("GIT_CONFIG_VALUE_" + strconv.Itoa(i))
		settings = append(settings, Setting{canonical(key), value})
	}
	parameters, _ := env.Getenv("GIT_CONFIG_PARAMETERS")
	for pair := range strings.SplitSeq(strings.Trim(parameters, "' "), "' '") {
		key, value, found := strings.Cut(pair, "'='")
		if !found {
			key, value, found = strings.Cut(pair, "=")
		}
		if found {
			settings = append(settings, Setting{canonical(key), strings.ReplaceAll(value, `'\''`, "'")})
		}
	}
	return settings
}

func canonical(key string) string {
	first, last := strings.IndexByte(key, '.'), strings.LastIndexByte(key, '.')
	if first == last {
		return strings.ToLower(key)
	}
	return strings.ToLower(key[:first]) + key[first:last] + strings.ToLower(key[last:])
}

// NamesPath reports whether a setting includes a file, or names one that git runs.
func (s Setting) NamesPath() bool {
	alone := Loader{Settings: []Setting{s}}
	return strings.HasPrefix(s.Key, "include") || len(alone.RunPaths()) > 0
}

// HookNames returns the names of the hooks that git runs.
func HookNames() []string { return strings.Fields(hookNames) }
