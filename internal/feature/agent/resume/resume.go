// Package resume continues an agent's session. arguments.go works out the arguments for that, and worktree.go the
// folder. screen.go takes the agent's own advice off the screen, as it would resume with no sandbox.
package resume

// Spec is a profile's [resume] table.
type Spec struct {
	// Args continue a {session}. Keep names the agent's flags that are to follow them.
	Args []string `toml:"args"`
	Keep []string `toml:"keep"`
	// Named are the words, besides the one in Args, that a session's ID or title may follow.
	Named []string `toml:"named"`
	// Latest are the arguments that ask for the latest session.
	Latest []string `toml:"latest"`
	// Sessions are globs in the agent's home. A file in JSON holds one session, and any other holds them all.
	Sessions []string `toml:"sessions"`
	// ExitLines are regular expressions for the lines in which the agent says how to resume. A group is the session.
	ExitLines []string `toml:"exit_lines"`
}
