package link

import "slices"

// Guard is what the guard needs to know.
type Guard struct {
	Rules    []Rule
	Commands Commands
	// Run names the run's record. It is "" where there is nowhere to keep one. In a Spawn, it names the command's own.
	Run string
	// Writes is set if the guard judges writes. Without it, the guard serves only calls on sockets.
	Writes bool
	// Explain is set if reads that fail are to be reported too.
	Explain bool
	// Saves is one of journal's values of that name. With "", nothing is saved.
	Saves string
	// Mounted has the places for which a descriptor follows the record's, on the host's own mount.
	Mounted []string
	// Warm is set if many commands are to follow.
	Warm bool
}

// Rule says one thing about a real path.
type Rule struct {
	Kind RuleKind
	Path string
	// Glob continues Path.
	Glob string
	Text string
}

// RuleKind says what a Rule means.
type RuleKind uint8

// The kinds of rule.
const (
	Workspace   RuleKind = iota
	Guarded              // a writable place of the host's
	Repository           // the workspace's repository, where that lies outside it
	Scratch              // a writable place of the sandbox's own
	Denied               // Text says how to allow it
	Protected            // Text says why
	Unprotected          // by filesystem.unprotect
	Hidden
	Mapped     // Text is the folder that is shown at Path
	HostHome   // what ~ means in a git config, or with a name in Text, ~NAME
	LinkOnPath // a link on the way to a denied path; Text says how to allow it
	Pinned     // must not be moved or removed, where no mount sees to that
	Unsaved    // what changes there need not be undone
)

// ruleKindNames are stored with a sweep that is still to do, so none may change.
var ruleKindNames = []string{"workspace", "guarded", "repository", "scratch", "denied", "protected", "lifted", "hidden", "mapped", "home", "way", "pinned", "unsaved"}

func (k RuleKind) String() string {
	if int(k) >= len(ruleKindNames) {
		return "unknown"
	}
	return ruleKindNames[k]
}

// RuleKindNamed undoes String.
func RuleKindNamed(name string) RuleKind { return RuleKind(slices.Index(ruleKindNames, name)) }

// What a Refused message is about, in its Number.
const (
	// RefusedWrite: Text is a protected path, and Hint says how to allow it.
	RefusedWrite = iota
	// DeniedWrite: the same, where no grant can allow it.
	DeniedWrite
	// ReadOnly: Text could not be made or removed, in a folder that is visible.
	ReadOnly
	// ReadOnlyFile: Text is visible, and could not be changed.
	ReadOnlyFile
	// MissingFolder: Text could not be written, as its folder is absent.
	MissingFolder
	// Unreadable: Text is absent or hidden. It is sent only under Explain.
	Unreadable
	// ForeignSocket: Text is absent, or is a socket that no process inside has bound.
	ForeignSocket
	// DatagramSocket: Text was given to a Unix datagram socket, where Landlock cannot confine those.
	DatagramSocket
	// RefusedCommand: Text names a command that was not started, and Hint says how to allow it.
	RefusedCommand
	// Quarantined: Text has been moved to Hint, which starts at the records folder unless it is absolute.
	Quarantined
	// HostDatagrams: Text is a UDP port that could not be bound, as the network is the host's.
	HostDatagrams
	// RefusedNetwork: Text describes what tried to pass by the gateway, and Hint says how to allow it.
	RefusedNetwork
)
