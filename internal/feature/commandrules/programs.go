package commandrules

import (
	"slices"
	"strings"
)

// What the rules must know of particular programs. Each list is a string of space-separated globs.
const (
	shells       = "sh bash dash ash ksh mksh zsh fish csh tcsh rbash"
	interpreters = "python python2* python3* pypy* node nodejs deno bun perl perl5* ruby php lua luajit" +
		" tclsh awk gawk mawk Rscript pwsh osascript"
	// versioned programs may have a version after their name, as in python3.12.
	versioned = "python pip pypy node perl ruby php lua"
	// inert builtins run nothing and write nothing, so an allowlist need not name them.
	inert = ": true false test [ cd pwd type pushd popd exit return break continue shift wait read set shopt" +
		" unset export local declare typeset readonly command builtin exec"
	// singleDashed programs have long options with one dash, and no bundles.
	singleDashed = "find go java gcc cc clang terraform tofu"
	// plainOptions take no value in any program.
	plainOptions = "--help --version --verbose --quiet --silent --debug --force --yes --offline --no-*"
)

// globals are the options that may come before a subcommand. The valued ones take the next word.
var globals = []struct{ programs, valued, plain string }{
	{"git", "-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix --shallow-file", "*"},
	{
		"npm", "-w --workspace -C --prefix --registry --loglevel --userconfig --cache",
		"-s -q -d -g -y --global --workspaces -ws --if-present",
	},
	{
		"pnpm", "-C --dir -F --filter --registry --loglevel",
		"-s -r -w -g --recursive --workspace-root --if-present --parallel",
	},
	{"yarn bun", "--cwd --filter --registry", "-s"},
	{"cargo", "-C -Z --color --config", "-v -vv -q --locked --frozen"},
	{"go", "-C", ""},
	{
		"pip pip3", "--python --log --proxy --cache-dir",
		"-q -v --isolated --require-virtualenv --disable-pip-version-check",
	},
	{"uv", "--directory --project --cache-dir --config-file --color", "-q -v -n"},
	{"docker podman", "-H --host -c --context --config -l --log-level", "-D --tls --tlsverify"},
	{"kubectl oc helm", "-n --namespace --context --kube-context --kubeconfig --cluster --user", ""},
	{"gh glab", "-R --repo", ""},
	{"make", "-C -f", "-s -k -B -j?*"},
}

// globalOption reports whether an option before the subcommand takes the next word.
func globalOption(program, option string) answer {
	for _, known := range globals {
		switch {
		case !listed(known.programs, program):
		case listed(known.valued, option):
			return yes
		case listed(known.plain, option):
			return no
		}
	}
	if listed(plainOptions, option) {
		return no
	}
	return maybe
}

// globalSize returns how many of the first words are a global option that is known, or 0.
func globalSize(program string, args []word) int {
	first := args[0]
	name, _, hasValue := strings.Cut(first.start(), "=")
	if isToolchain(program, first) && first.isKnown() {
		return 1
	}
	if !first.isOption() || first.doubt == split || (!hasValue && !first.isKnown()) {
		return 0
	}
	switch takes := globalOption(program, name); {
	case takes == maybe:
		return 0
	case takes == no || hasValue:
		return 1
	case len(args) > 1 && (args[1].doubt == split || args[1].doubt == names):
		return 1 // so that the caller sees the unknown value, which may be several words
	}
	return 2
}

// afterGlobals returns the arguments from the subcommand on.
func (c call) afterGlobals() []word {
	args := c.args
	for len(args) > 0 && args[0].isOption() {
		args = args[min(max(globalSize(c.name, args), 1), len(args)):]
	}
	return args
}

// valuedLetters are the short options that take the rest of a bundle for their value.
var valuedLetters = []struct{ programs, subcommands, letters string }{
	{"git", "clone", "bcjou"},
	{"git", "commit", "CFScmtu"},
	{"git", "difftool", "tx"},
	{"git", "grep", "ABCOefm"},
	{"git", "push", "o"},
	{"git", "rebase", "CSXrsx"},
	{"tar gtar", "", "CFHIKLNTVXbfg"},
	{"make gmake", "", "CEIOWfjlo"},
	{"man", "", "CEHLMPRSTXemprs"},
	{"rsync", "", "@BMTef"},
	{"ssh", "", "BDEFIJLOQRSWbceilmopw"},
	{"scp", "", "DFJPSXcilo"},
	{"sftp", "", "BDFJPRSXbcilos"},
}

// valuedLetters returns them for this call. With "", each letter of a bundle may be an option.
func (c call) valuedLetters() string {
	for _, known := range valuedLetters {
		if !listed(known.programs, c.name) {
			continue
		}
		rest := c.afterGlobals()
		if known.subcommands == "" || (len(rest) > 0 && listed(known.subcommands, rest[0].text)) {
			return known.letters
		}
	}
	return ""
}

// withoutValue cuts a bundle after its first option that takes a value.
func withoutValue(bundle, valued string) string {
	if last := strings.IndexAny(bundle, valued); last >= 0 {
		return bundle[:last+1]
	}
	return bundle
}

// synonyms lists the spellings of options that people name in rules.
var synonyms = []struct {
	programs string
	names    []string
}{
	{"rm cp chmod chown chgrp", []string{"-r", "-R", "--recursive"}},
	{"rm cp mv git", []string{"-f", "--force"}},
	{"npm pnpm", []string{"-g", "--global"}},
}

func synonymsOf(program, option string) []string {
	for _, same := range synonyms {
		if slices.Contains(same.names, option) && listed(same.programs, program) {
			return slices.DeleteFunc(slices.Clone(same.names), func(name string) bool { return name == option })
		}
	}
	return nil
}

// entryPoints returns the program that a script implements, for a call that reaches the script through a link or an
// interpreter.
func entryPoints(script string) (program string, found bool) {
	switch script {
	case "npm-cli.js", "npx-cli.js":
		return script[:3], true
	case "yarn.js", "yarn.cjs", "pnpm.js", "pnpm.cjs", "pnpm.mjs":
		return script[:4], true
	}
	return "", false
}

// helperSet lists the helpers that some programs start to do their own work. A grant of the program covers them. built
// holds the paths of helpers that the program has just built.
type helperSet struct{ programs, helpers, built string }

var helpers = []helperSet{
	{"git git-*", "git git-*", ""},
	{
		"cc c++ *gcc *gcc-* *g++ *g++-* clang* collect2 lto-wrapper",
		"cc1* as *-as ld ld.* *-ld lld collect2 lto* clang* *gcc *gcc-*",
		"",
	},
	{
		"go cgo link vet",
		"go asm buildid cgo compile covdata cover link pack preprofile test2json vet fix gofmt" +
			" gcc cc clang g++ ar git",
		"*/go-build*/*",
	},
	{
		"cargo rustup rustc rustdoc cargo-*",
		"cargo cargo-* rustc rustdoc rustfmt clippy-driver cc",
		"*/target/* */rustdoctest*",
	},
	{"make gmake", "make gmake", ""},
	{"tar", "gzip bzip2 xz zstd", ""},
}

// commandVariables hold a command that a program will run.
const commandVariables = "EDITOR VISUAL PAGER MANPAGER BROWSER LESSOPEN LESSCLOSE RSYNC_RSH SSH_ASKPASS SUDO_ASKPASS " +
	"GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_PAGER GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND"

// codeVariables choose what a program loads or runs, as do the variables of paths.IsLoaderVariable.
const codeVariables = "PATH CDPATH GIT_EXEC_PATH GIT_CONFIG* GIT_TEMPLATE_DIR " +
	"TAR_OPTIONS MAKEFLAGS GOFLAGS RIPGREP_CONFIG_PATH"

// obscureVariables make a shell or git run what no word of the command shows.
const obscureVariables = "BASH_ENV PS4 PROMPT_COMMAND BASH_FUNC_* BASH_ALIASES BASH_CMDS " +
	"GIT_CONFIG_KEY_* GIT_CONFIG_PARAMETERS"

// gitCommandKeys hold a command, in git's config.
const gitCommandKeys = "core.pager core.editor core.sshcommand core.fsmonitor core.askpass core.gitproxy " +
	"sequence.editor pager.* diff.external *.helper *.command *.cmd *.textconv *.program *.driver " +
	"filter.* *.uploadpack *.receivepack"
