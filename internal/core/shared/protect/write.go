package protect

import (
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Write is a question for Decide: one change to one real path.
type Write struct {
	Act Act
	// Path is empty for a file that has no name in a guarded place. Only its other names are judged then.
	Path string
	// Links are the symbolic links that were followed on the way to Path.
	Links []string
	// Kind is the S_IF value of the new file, for Create, Install and Carry.
	Kind uint32
	// Was is what is at Path now. Its Mode is zero if nothing is.
	Was hostfs.Info
	// Entry is Path, open. For MoveFolder and Carry it is From. It is read only at protected paths.
	Entry hostfs.Entry
	// Mode has the new permissions, for Chmod and Install.
	Mode uint32
	// Target is where a new symbolic link leads.
	Target string
	// Content returns the new bytes for Install, or an error if there are more than limit.
	Content func(limit int64) ([]byte, error)
	// From is the old path, for MoveFolder and Carry.
	From string
	// Witness knows the run that writes. Without one, no exception holds that needs such knowledge:
	// git's own files are refused whatever their content, and no repository may be started.
	Witness Witness
}

// Act is the kind of change that a Write makes.
type Act uint8

// The acts.
const (
	// Modify changes a file in place: its content, owner or extended attributes.
	Modify Act = iota
	// Link gives a file another name. It is judged as Modify is, since a write through that name would change the file.
	Link
	// Chmod sets a file's permissions.
	Chmod
	// LockOut takes away the owner's access by other means than Chmod, such as an ACL.
	LockOut
	// SetTimes sets a file's times.
	SetTimes
	// Create makes a name, or puts another file at it. What a regular file will hold is not known.
	Create
	// Install puts a finished file or link at a name, as a new inode that nobody has open.
	Install
	// Remove deletes a file or an empty folder.
	Remove
	// MoveAway is the old name's side of a rename. The new name's side is a Create.
	MoveAway
	// MoveFolder is asked after those two for a folder, as that may be or become a git directory.
	MoveFolder
	// Carry is asked next for each path beneath a folder that is renamed, parents first.
	Carry
)

// Witness answers what only the mechanism that watches a run can know. Decide asks it only about protected paths.
type Witness interface {
	// HasCreated reports whether this run made the name.
	HasCreated(name string) bool
	// IsGit reports whether the writer may be git. Any program can pass for git, so this never lets content land that
	// would not land otherwise. It only keeps git's index and work tree in step.
	IsGit() bool
}

// Outcome is what must become of a Write.
type Outcome uint8

// The outcomes.
const (
	// Refuse is the zero value, so a Decision that was never made allows nothing.
	Refuse Outcome = iota
	// Allow lets the write happen.
	Allow
	// Hold leaves the path as it is, and tells the command that it has succeeded. The caller passes the Decision to
	// Rules.Hold. Only Install and Remove have this outcome.
	Hold
)

// Decision is Decide's answer. A caller that cannot do what one of its fields asks must refuse the write.
type Decision struct {
	Outcome Outcome
	// Path and Verdict describe the path that settled the outcome, which need not be the path that is written.
	Path string
	Verdict
	// Failure is set if the write is refused because something could not be examined.
	Failure error

	// Rewrite is not nil if a folder is about to become a git directory. It has the files there that were judged by
	// their content, by name. Each must first be written anew, since a descriptor may be open on it.
	Rewrite map[string][]byte
	// RemoveFirst has the indexes that git would read differently once the path is gone.
	RemoveFirst []string
	// IsGitDir is set for MoveFolder and Carry if the folder is a git directory at its old or its new path.
	IsGitDir bool
	// NeedsInstall is set for Carry if the file must not move with its folder. The caller takes it out first, and asks
	// for Install at its new path afterwards.
	NeedsInstall bool
	// IsDisguised is set for Install if the content has placeholders, and only the supervisor may write the file.
	IsDisguised bool
	// IsSame is set for Install if the path has this content already.
	IsSame bool
	// IsProvisional is set for Remove if it is allowed only as a step of a checkout. The caller keeps the file's
	// content, and calls CheckRemoved when the command has ended.
	IsProvisional bool
	// IsRoutine is set for Remove if the user need not be told: git can check the file out again.
	IsRoutine bool
	// Old is what an Install replaces, if that is one of git's own files.
	Old []byte

	// Held is the write to hold.
	Held *held.Write
	// Part is not nil if the harmless part of a held git config is to be installed.
	Part []byte
}

// Err returns nil unless the write is refused. The error is then a *Violation, or the Failure.
func (d *Decision) Err() error {
	switch {
	case d.Outcome != Refuse:
		return nil
	case d.Failure != nil:
		return d.Failure
	}
	return &Violation{Path: d.Path, Verdict: d.Verdict}
}

// Violation is a refused write, as an error.
type Violation struct {
	Path string
	Verdict
}

func (v *Violation) Error() string { return v.Path + ": " + v.Reason }
