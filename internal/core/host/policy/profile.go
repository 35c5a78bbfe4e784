package policy

// ProfileKeys are the keys of an [agents.NAME] section that describe the agent itself, and are no policy.
var ProfileKeys = []string{
	"title", "command", "flags", "flags_after", "no_flags_for", "package", "folders", "state", "variables", "files",
	"seed", "project", "provider", "login", "setup", "session",
}

// Profile is what one file has of those keys. feature/agent reads them.
type Profile struct {
	Reader
	Members []*Node
}
