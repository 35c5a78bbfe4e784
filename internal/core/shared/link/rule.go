package link

import "slices"

// Rule says one thing about a real path, or with no Path, about the whole run.
type Rule struct {
	Kind RuleKind
	Path string
	// Glob, if it is set, is a pattern for what lies beneath Path.
	Glob string
	Text string
}

// RuleKind says what a Rule means.
type RuleKind uint8

// The kinds of rule.
const (
	Workspace   RuleKind = iota
	Guarded              // a writable place of the host's
	Repository           // the workspace's repository, if it lies outside the workspace
	Scratch              // a writable place of the sandbox's own
	Denied               // Text says how to allow it
	Protected            // Text says why
	Unprotected          // by filesystem.unprotect
	Hidden               // masked by an empty file or folder
	Mapped               // Text is the folder that is shown at Path
	HostHome             // what ~ means in a git config, or with a name in Text, ~NAME
	LinkOnPath           // a link on the way to a denied path; Text says how to allow it
	Pinned               // must not be moved or removed, and no mount prevents that
	Unsaved              // changes there need not be undone
	Readable             // the policy lets a sandbox read it
	Copied               // the files are a private copy, whose changes the host judges later
	Included             // a git config that the sandbox cannot see; Text has its settings that name paths
	Hosts                // Text is a hosts.List of where the run may connect to
	UserGit              // Text has the settings of the user's git configs that say where a push goes
	Disguised            // a Hidden file that shows a copy with placeholders; Text is the copy, if no mount shows it
	Beside               // a Guarded file in a private folder, which takes only its locks and temporary files
	LinkToFile           // a link of the sandbox's own; Text is the Guarded file that it leads to
	Sealed               // a name in a private folder, where nothing may be written but at the name in Text
)

// ruleKindNames are stored on disk with a pending sweep, so none may change. That is why Unprotected is spelled
// "lifted", and LinkOnPath "way".
var ruleKindNames = []string{
	"workspace", "guarded", "repository", "scratch", "denied", "protected", "lifted", "hidden", "mapped", "home", "way",
	"pinned", "unsaved", "readable", "copied", "included", "hosts", "usergit", "disguised", "beside", "linktofile",
	"sealed",
}

func (k RuleKind) String() string {
	if int(k) >= len(ruleKindNames) {
		return "unknown"
	}
	return ruleKindNames[k]
}

// RuleKindNamed is the inverse of String.
func RuleKindNamed(name string) RuleKind { return RuleKind(slices.Index(ruleKindNames, name)) }
