package config

// Launch is what a whole agent's sandbox has beyond the policy.
type Launch struct {
	// Home is the real path of the agent's home folder.
	Home string
	// Files holds the text of read-only files that exist only in the sandbox, by path.
	Files map[string]string
	Keys  []Key
	Setup Setup
	// Login is nil unless the agent has one to use.
	Login *Login
}
