// Package agent works out how to run a coding agent as a whole in a sandbox: its default policy, its provider, its
// login, the user's set-up, and its arguments.
//
// Each agent is described by a profile, in the folder profiles or in the user's config. Start at Agent, below, for what
// a profile holds, and then at Plan, in launch.go, which has one step for each of its parts.
package agent

import "github.com/cordon/cordon/internal/feature/agent/resume"

// Agent is a profile. A path in it that starts with ~ is in the user's home on the host, and in the agent's own home in
// the sandbox. Texts in Command, Flags, Variables, Files and Seed may hold the {names} of fill.go.
type Agent struct {
	Name  string `toml:"-"`
	Title string `toml:"title"`
	// Command is the program, and the arguments that it always gets.
	Command []string `toml:"command"`
	// Flags make a session autonomous. If FlagsAfter names subcommands, they follow those, and no other gets them.
	Flags      []string `toml:"flags"`
	FlagsAfter []string `toml:"flags_after"`
	// NoFlagsFor names the agent's own subcommands and options that do not go with Flags.
	NoFlagsFor []string `toml:"no_flags_for"`
	// Package is the name on npm.
	Package string `toml:"package"`
	// Folders are where the agent's installers put the program.
	Folders []string `toml:"folders"`
	// State says where the user's own agent keeps a path if a {VARIABLE} is set.
	State     map[string]string `toml:"state"`
	Variables map[string]string `toml:"variables"`
	// Files are read-only, and exist only in the sandbox. Each is a text, a list of lines, or a table of settings.
	Files map[string]any `toml:"files"`
	// Seed has writable files of the agent's home. A table is merged into a JSON file before each start, and a text is
	// written if the file is absent.
	Seed map[string]any `toml:"seed"`
	// Project has the paths in a workspace from which the agent takes code to run.
	Project []string `toml:"project"`

	Provider Provider    `toml:"provider"`
	Login    Login       `toml:"login"`
	Setup    Setup       `toml:"setup"`
	Session  Session     `toml:"session"`
	Resume   resume.Spec `toml:"resume"`
}
