package link

// Clue is a message from init about something that may explain how a command ended. It decides nothing, and the
// supervisor need not tell the user. See NewClue.
const Clue Kind = 96

// ClueKind says what a Clue is about, and so what its Text holds.
type ClueKind int64

// The kinds of Clue. They lie above every RefusedKind, as the guard drops the repeats of both by number and Text.
const (
	// DialledPort: Text is a TCP port on the sandbox's loopback, which no command had bound.
	DialledPort ClueKind = iota + 64
	// ServedPort: Text is the port of an earlier DialledPort, which a command has bound since.
	ServedPort
	// RefusedNamespace: Text is the path of a program that was refused a new namespace.
	RefusedNamespace
	// LeftRunning: Text is the command line of a process that outlived the command, with a NUL between the words.
	LeftRunning
	// PrivateFile: Text is a file that the command made or changed in a private folder above the workspace.
	PrivateFile
	// PrivateFolder is PrivateFile for a folder.
	PrivateFolder
	// PrivateWorktree is PrivateFolder for a linked worktree of git's.
	PrivateWorktree
	// FutileWrite is the supervisor's own. Text is a folder or file that the user could not write on the host either, a
	// NUL, and the path in it that the command was refused.
	FutileWrite
)

// NewClue returns a Clue message.
func NewClue(kind ClueKind, text string) *Message {
	return &Message{Kind: Clue, Number: int64(kind), Text: text}
}

// ClueKind returns what a Clue message is about.
func (m *Message) ClueKind() ClueKind { return ClueKind(m.Number) }
