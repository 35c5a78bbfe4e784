package protect

// Class says which changes a path allows.
type Class uint8

// The classes.
const (
	// Free is not protected.
	Free Class = iota
	// Denied allows no change, whatever filesystem.unprotect says.
	Denied
	// Fixed allows no change unless it is unprotected.
	Fixed
	// Named is protected by its name. A write lands if it is harmless or came from the host, and is held otherwise.
	Named
	// Listed is protected because a link, a git config or the host's PATH names it. Nothing says how it is read, so no
	// new content counts as harmless.
	Listed
	// Hook is a hook in a git directory. It is like Listed, but no commit can hold it.
	Hook

	// The rest are git's own files, which are judged by their content.

	Modules     // .gitmodules
	Config      // config and config.worktree
	Pointer     // a .git file, which names a git directory
	CommonDir   // commondir, which names a linked work tree's repository
	BackPointer // gitdir, which names a linked work tree
	Index       // the index, and other lists of paths
)

// GoesByContent reports whether a file of the class may change if its new content is harmless.
func (c Class) GoesByContent() bool { return c >= Modules }

// MayBeHeld reports whether any program's write to a path of the class lands or is held, and is not refused.
func (c Class) MayBeHeld() bool { return c == Named || c == Listed || c == Hook || c == Modules }

// isInGitDir reports whether the class is for a file of a git directory that is judged by its content.
func (c Class) isInGitDir() bool {
	return c == Config || c == CommonDir || c == BackPointer || c == Index
}

// Verdict is a path's class, and why.
type Verdict struct {
	Class  Class
	Reason string
}
