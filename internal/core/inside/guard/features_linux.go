package guard

import (
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Features is the optional code that the guard calls. Package entry/early connects it. Each function is called at
// most once, and only if the run needs that feature.
type Features struct {
	// CommandRules compiles a policy's command rules.
	CommandRules func(link.Commands) CommandRules
	// Undo starts saving files before they change.
	Undo func(UndoOptions) Undo
	// Emulator stands in for the namespaces that a sandbox lacks.
	Emulator func(EmulatorOptions) Emulator
}

// CommandRules judges a program that is about to start. It returns nil if the program may.
type CommandRules func(Exec) *Denial

// Denial is a command rule's refusal.
type Denial struct {
	// What names the command, and Hint says how to allow it.
	What, Hint string
}

// Exec is a program that is about to start.
type Exec struct {
	// Path is absolute, as it was asked for. Real is where its links lead.
	Path, Real string
	Argv       []string
	Dir        string
	// Caller is the thread that asks, or 0 for the command's own program, which init starts.
	Caller int
}

// Undo saves the state of paths before they change. The guard calls it with its mutex held.
type Undo interface {
	// Before saves a path as far as the change needs. If it fails, the path must not change.
	Before(name string, info hostfs.Info, change Change) error
	// BeforeMove is Before for a file that is about to be renamed.
	BeforeMove(name, to string, info hostfs.Info) error
	// After follows every call, once init has closed what it opened for it.
	After(Result)
	// BeginCommand and EndCommand surround a command of a warm sandbox. record names its record, or is "".
	BeginCommand(id int64, record string)
	EndCommand(id int64)
	// Close writes out what is left to log.
	Close()
}

// Change says what is about to be done to a path.
type Change uint8

// The changes.
const (
	// Write makes the path, or opens it for writing.
	Write Change = iota
	// Remove takes the name from its file: the file is deleted, or another is renamed over it.
	Remove
	// Move gives the file another name.
	Move
	// Adjust changes its mode, owner or attributes, or gives it one more name.
	Adjust
	// Touch sets its times.
	Touch
)

// Result says whether the changes that Undo was told of have happened.
type Result uint8

// The results.
const (
	Succeeded Result = iota
	MayHaveFailed
)

// UndoOptions are what the guard gives Undo.
type UndoOptions struct {
	Run   journal.Run
	Rules []link.Rule
	Saves link.Saves
	// Mounts has a descriptor on each writable folder, as the host has it mounted.
	Mounts map[string]int
	Send   func(*link.Message)
	// CallersCommand returns the warm sandbox's command that made the current call, or 0 if that is not known.
	CallersCommand func() int64
	// BetweenCalls runs work with the guard's mutex held. It is for timers.
	BetweenCalls func(work func())
}
