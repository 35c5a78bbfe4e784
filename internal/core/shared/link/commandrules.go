package link

// Commands is a policy's command rules, with the places that the rules can refer to.
type Commands struct {
	Rules     []CommandRule
	Workspace string
	// Home is what ~ stands for.
	Home string
	// HomeMounts is empty unless the private home stands at Home. It then has Home, and what the host shows in it.
	HomeMounts []string
	// Writable holds the write grants.
	Writable []Rule
	// Path holds the folders of the command's PATH.
	Path []string
}

// CommandRule is one value of a key in [commands], as it was written.
type CommandRule struct {
	List         CommandList
	Text, Origin string
}

// CommandList says which list a rule is in: DenyList, OutsideList, PermitList, or an allowlist. Allowlists are
// numbered from 0, and a command must pass every one of them.
type CommandList int64

// The lists that are not allowlists.
const (
	DenyList    CommandList = -1
	OutsideList CommandList = -2
	PermitList  CommandList = -3
)
