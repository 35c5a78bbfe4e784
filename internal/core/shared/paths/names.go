package paths

import (
	"slices"
	"strings"
)

const (
	// AgentOrigin is the origin of the settings that a whole agent gets by default.
	AgentOrigin = "the agents' default"
	// Dangerous names all the built-in sets of command rules at once.
	Dangerous = "@dangerous"
	// PullRequest is the value of commands.permit that allows new branches and pull requests.
	PullRequest = "@pull-request"
	// MaxRuleWords is the most words that a command rule may have.
	MaxRuleWords = 16
	// LockFile is the name of the image's lock file, at the top of the workspace.
	LockFile = "cordon.lock.json"
)

// loaderVariables make a program load or run other code before its own.
var loaderVariables = []string{
	"BASH_ENV", "ENV", "SHELLOPTS", "BASHOPTS", "PS4", "PROMPT_COMMAND", "ZDOTDIR",
	"GCONV_PATH", "GLIBC_TUNABLES",
	"NODE_OPTIONS", "NODE_PATH",
	"PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP",
	"PERL5OPT", "PERL5LIB", "PERLLIB", "RUBYOPT", "RUBYLIB",
	"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS",
}

var loaderPrefixes = []string{"LD_", "DYLD_", "BASH_FUNC_"}

// IsLoaderVariable reports whether setting the variable injects code into
// programs that did not ask for it.
func IsLoaderVariable(name string) bool {
	return slices.Contains(loaderVariables, name) ||
		slices.ContainsFunc(loaderPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
