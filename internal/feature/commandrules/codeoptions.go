package commandrules

import (
	"slices"
	"strings"
)

// codeOption is an option that makes an otherwise harmless program run code.
type codeOption struct {
	program, subcommand string
	names               string
	// marker must start the value, in upper or lower case. What follows the marker is a shell string.
	marker string
	// unseen is set if the value does not show the code that runs.
	unseen bool
}

var codeOptions = []codeOption{
	{program: "git", subcommand: "rebase", names: "-x --exec"},
	{program: "git", subcommand: "difftool", names: "-x --extcmd"},
	{program: "git", subcommand: "grep", names: "-O --open-files-in-pager"},
	{program: "git", subcommand: "clone", names: "-u --upload-pack"},
	{program: "git", subcommand: "clone", names: "-c --config", unseen: true},
	{program: "git", subcommand: "clone init", names: "--template", unseen: true},
	{program: "git", subcommand: "fetch pull ls-remote fetch-pack", names: "--upload-pack"},
	{program: "git", subcommand: "push send-pack archive ls-remote", names: "--exec --receive-pack"},
	{
		program: "git", subcommand: "filter-branch",
		names: "--setup --env-filter --tree-filter --index-filter --parent-filter --msg-filter --commit-filter" +
			" --tag-name-filter",
	},
	{program: "tar gtar", names: "--to-command"},
	{program: "tar gtar", names: "-I --use-compress-program"},
	{program: "tar gtar", names: "-F --info-script --new-volume-script"},
	{program: "tar gtar", names: "--rsh-command --rmt-command"},
	{program: "tar gtar", names: "--checkpoint-action", marker: "exec="},
	{program: "rsync", names: "-e --rsh --rsync-path"},
	{program: "ssh scp sftp", names: "-o", marker: "proxycommand"},
	{program: "ssh scp sftp", names: "-o", marker: "localcommand"},
	{program: "sort", names: "--compress-program"},
	{program: "split", names: "--filter"},
	{program: "install", names: "--strip-program"},
	{program: "rg", names: "--pre --hostname-bin"},
	{program: "zip", names: "-TT --unzip-command"},
	{program: "man", names: "-P --pager"},
	{program: "wget", names: "--use-askpass"},
	{program: "go", names: "-exec -toolexec -vettool"},
	{program: "gcc cc g++ c++", names: "-wrapper -fplugin", unseen: true},
	{program: "make gmake", names: "-E --eval", unseen: true},
	{program: "npm pnpm", names: "--script-shell --node-options", unseen: true},
	{program: "cargo", names: "--config", unseen: true},
}

// codeUse is a place in a call that runs code.
type codeUse struct {
	names      string // the option's spellings; a grant may name any of them
	subcommand string
	sure       answer
	// What it runs, if the call shows that, is either a shell string or a program with its arguments.
	script  *word
	command []word
	// dir is where the code starts, if that is another directory.
	dir *word
}

func (u codeUse) isNamedBy(t term) bool {
	return slices.ContainsFunc(t, func(name string) bool { return listed(u.names, name) })
}

func (u codeUse) name() string {
	name, _, _ := strings.Cut(u.names, " ")
	return name
}

// codeUses finds the options of a call that run code.
func codeUses(c call) (uses []codeUse) {
	args := c.args
	switch c.name {
	case "find":
		return findUses(args)
	case "fd", "fdfind":
		return fdUses(args)
	case "sed", "gsed":
		return sedUses(c)
	case "git":
		args = c.afterGlobals()
		uses = gitUses(c)
	case "tar", "gtar":
		// The first word is a bundle even with no dash, and the values follow it.
		if len(args) > 0 && !args[0].isOption() && args[0].isKnown() {
			args = append(oldStyle(args[0].text, args[1:]), args[1:]...)
		}
	}
	for _, o := range codeOptions {
		if listed(o.program, c.name) && (o.subcommand == "" || (len(args) > 0 && listed(o.subcommand, args[0].text))) {
			for _, use := range o.usesIn(args, listed(singleDashed+" zip", c.name), c.valuedLetters()) {
				if o.subcommand != "" {
					use.subcommand = args[0].text
				}
				uses = append(uses, use)
			}
		}
	}
	return uses
}

// oldStyle pairs the letters in tar's first word with their values, as ordinary options.
func oldStyle(bundle string, values []word) (options []word) {
	for _, letter := range bundle {
		if strings.ContainsRune("bCfFgHIKLNTVX", letter) && len(values) > 0 {
			options = append(options, word{text: "-" + string(letter)}, values[0])
			values = values[1:]
		}
	}
	return options
}

func (o codeOption) usesIn(args []word, singleDash bool, valued string) (uses []codeUse) {
	for i, arg := range args {
		if arg.text == "--" {
			break
		}
		if arg.mayBeOption() || (arg.isOption() && !arg.isKnown() && !strings.Contains(arg.start(), "=")) {
			uses = append(uses, codeUse{names: o.names, sure: maybe})
		}
		for name := range strings.FieldsSeq(o.names) {
			offset := valueOffset(name, arg, singleDash, valued)
			if offset < 0 {
				continue
			}
			value := arg.from(offset)
			if value.text == "" && i+1 < len(args) {
				value = args[i+1]
			}
			use := codeUse{names: o.names, sure: withDoubt(strings.ToLower(value.text)).fits(o.marker + "*")}
			if use.sure == yes && !o.unseen {
				value = value.from(len(value.text) - len(strings.TrimLeft(value.text[len(o.marker):], "= ")))
				use.script = &value
			}
			if use.sure != no {
				uses = append(uses, use)
			}
		}
	}
	return uses
}

// valueOffset returns where the value starts in a word that spells an option, or -1.
func valueOffset(name string, arg word, singleDash bool, valued string) int {
	const shortestAbbreviation = 4
	spelled, _, hasValue := strings.Cut(arg.start(), "=")
	isLong := strings.HasPrefix(spelled, "--")
	switch {
	case !arg.isOption():
	case spelled == name, singleDash && spelled == "-"+name,
		isLong && len(spelled) >= shortestAbbreviation && strings.HasPrefix(name, spelled) && spelled != "--checkpoint":
		if hasValue {
			return len(spelled) + 1
		}
		return len(spelled)
	case len(name) == 2 && !isLong && !singleDash && strings.Contains(withoutValue(spelled, valued), name[1:]):
		return strings.Index(spelled, name[1:]) + 1
	}
	return -1
}

// findRoots returns the folders in which find starts.
func findRoots(args []word) (roots []word) {
	for len(args) > 0 && listed("-H -L -P -O? --", args[0].text) {
		args = args[1:]
	}
	for _, arg := range args {
		if arg.isOption() || arg.text == "(" || arg.text == "!" {
			break
		}
		roots = append(roots, arg)
	}
	if len(roots) == 0 {
		return []word{{text: "."}}
	}
	return roots
}

func findUses(args []word) (uses []codeUse) {
	const actions = "-exec -execdir -ok -okdir"
	const valued = "-*name -*path -*regex -type -size -?time -?min -newer* -perm -user -group -printf -m??depth"
	const mostRoots = 8
	roots := findRoots(args)
	if len(roots) > mostRoots {
		roots = []word{{hole, opaque}}
	}
	for i := 0; i < len(args); i++ {
		if args[i].doubt == split || (args[i].mayBeOption() && (i == 0 || !listed(valued, args[i-1].text))) {
			uses = append(uses, codeUse{names: actions, sure: maybe})
		} else if listed(actions, args[i].text) {
			start := i + 1
			for i = start; i < len(args) && args[i].text != ";" && (args[i].text != "+" || args[i-1].text != "{}"); {
				i++
			}
			for _, root := range roots {
				use := codeUse{names: actions, sure: yes}
				found := word{root.text + "/" + hole, max(root.doubt, names)}
				if strings.HasSuffix(args[start-1].text, "dir") {
					use.dir, found = &root, word{"./" + hole, names}
				}
				use.command = replaced(args[start:i], "{}", found)
				uses = append(uses, use)
			}
		}
	}
	return uses
}

func fdUses(args []word) []codeUse {
	const actions = "-x -X --exec --exec-batch"
	for i, arg := range args {
		endsBundle := arg.isOption() && listed("-x -X", "-"+strings.TrimLeft(arg.text, "-HIusigFaLp0"))
		if listed(actions, arg.text) || endsBundle {
			found := word{hole, opaque}
			return []codeUse{{names: actions, sure: yes, command: append(replaced(args[i+1:], "{}", found), found)}}
		}
	}
	return nil
}

// replaced puts a word in place of a mark, as find and xargs do. Once the result passes MaxScript, it puts an unknown
// word there instead.
func replaced(words []word, mark string, with word) []word {
	words, size := slices.Clone(words), 0
	for i, w := range words {
		if mark != "" && strings.Contains(w.text, mark) {
			if size += strings.Count(w.text, mark) * len(with.text); size > MaxScript {
				with = word{hole, opaque}
			}
			words[i] = word{strings.ReplaceAll(w.text, mark, with.text), max(w.doubt, with.doubt)}
		}
	}
	return words
}

// gitUses finds the global options that run code, and the subcommands that do.
func gitUses(c call) (uses []codeUse) {
	rest := c.afterGlobals()
	globals := c.args[:len(c.args)-len(rest)]
	for i, arg := range globals {
		const mostSettings = 32
		switch {
		case len(uses) == mostSettings:
			uses = append(uses, codeUse{names: "-c --config-env", sure: yes, script: &word{hole, opaque}})
		case len(uses) > mostSettings:
		case arg.text == "-c" && i+1 < len(c.args):
			uses = append(uses, codeUse{names: "-c --config-env", sure: yes, script: gitSetting(c.args[i+1], rest)})
		case strings.HasPrefix(arg.text, "--config-env"):
			uses = append(uses, codeUse{names: "-c --config-env", sure: yes, script: &word{hole, opaque}})
		case strings.HasPrefix(arg.text, "--exec-path="):
			uses = append(uses, codeUse{names: "--exec-path", sure: yes})
		}
	}
	if len(rest) > 2 && rest[0].text == "bisect" && rest[1].text == "run" {
		return append(uses, codeUse{sure: yes, command: rest[2:]})
	}
	at := slices.IndexFunc(rest, func(arg word) bool { return arg.text == "foreach" })
	if at > 0 && rest[0].text == "submodule" {
		_, command := leadingOptions(rest[at+1:], "", "")
		script := joined(command)
		uses = append(uses, codeUse{sure: yes, script: &script})
	}
	return uses
}

// gitSetting returns the shell string that KEY=VALUE could make git run, or nil. rest starts at the subcommand.
func gitSetting(setting word, rest []word) *word {
	key, _, hasValue := strings.Cut(setting.start(), "=")
	key = strings.ToLower(key)
	if (!hasValue && !setting.isKnown()) || key == "help.autocorrect" {
		return &word{hole, opaque}
	}
	if !hasValue {
		return nil
	}
	value := setting.from(strings.IndexByte(setting.text, '=') + 1)
	script, isShell := strings.CutPrefix(value.text, "!")
	switch {
	case strings.HasPrefix(key, "alias."):
		if !isShell {
			script = "git " + script
		}
		words := []string{script}
		for _, arg := range rest[min(1, len(rest)):] {
			words = append(words, "'"+strings.ReplaceAll(arg.text, "'", `'\''`)+"'")
			value.doubt = max(value.doubt, arg.doubt)
		}
		script = strings.Join(words, " ")
	case !listed(gitCommandKeys, key):
		return nil
	}
	return &word{script, value.doubt}
}
