package link

// Commands is a policy's command rules, with the places that they speak of.
type Commands struct {
	Rules []CommandRule
	// Home is what ~ stands for.
	Workspace, Home string
	// Writable holds the write grants, and Path the folders of the command's PATH.
	Writable []Rule
	Path     []string
}

// CommandRule is one value of a key in [commands], as it was written.
type CommandRule struct {
	// List is DenyList or OutsideList, or else numbers an allowlist from 0. A command must pass each of those.
	List         int64
	Text, Origin string
}

// The lists that are not allowlists.
const (
	DenyList    = -1
	OutsideList = -2
)
