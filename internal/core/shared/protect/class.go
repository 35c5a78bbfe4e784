package protect

// Class says which changes a path allows.
type Class uint8

// The classes.
const (
	// Free is not protected.
	Free Class = iota
	// Denied allows no change, whatever filesystem.unprotect says.
	Denied
	// Fixed allows no change unless it is unprotected, as git's hooks do.
	Fixed
	// Named is protected by its name. Git may check it out, and it may be written in a repository that the run made.
	Named
	// Listed is protected because a link or a git config names it. Git may check it out.
	Listed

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

// MayBeTracked reports whether git may check out a path of the class.
func (c Class) MayBeTracked() bool { return c == Named || c == Listed || c == Modules }

// mayBeQuarantined reports whether a path of the class may be written in a repository that the run made.
func (c Class) mayBeQuarantined() bool { return c == Named || c == Modules }

// isInGitDir reports whether the class is for a file of a git directory that is judged by its content.
func (c Class) isInGitDir() bool {
	return c == Config || c == CommonDir || c == BackPointer || c == Index
}

// Verdict is a path's class, and why.
type Verdict struct {
	Class  Class
	Reason string
}
