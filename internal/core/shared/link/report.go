package link

// FailReason says why a command did not start.
type FailReason int64

// The reasons for a Failed message.
const (
	// FailHost means that this host cannot make the backend's walls, whatever the policy.
	FailHost FailReason = iota + 1
	// FailGuard means that the host can make the walls, but cannot run the guard.
	FailGuard
	// FailSetup is any failure that has no reason of its own.
	FailSetup
	// FailNotFound means that the program, or its interpreter, does not exist.
	FailNotFound
	// FailNotExecutable means that the program exists, and cannot be run.
	FailNotExecutable
	// FailCommand means that a command rule refuses the program. Text and Hint are as for RefusedCommand.
	FailCommand
	// FailDirectory means that the command's working directory cannot be entered.
	FailDirectory
)

// NewFailed returns a Failed message, with the cause in Text.
func NewFailed(reason FailReason, cause string) *Message {
	return &Message{Kind: Failed, Number: int64(reason), Text: cause}
}

// FailReason returns the reason of a Failed message.
func (m *Message) FailReason() FailReason { return FailReason(m.Number) }

// RefusedKind says what a Refused message is about, and so what its Text and Hint hold.
type RefusedKind int64

// The kinds of Refused message.
const (
	// RefusedWrite: Text is a protected path, and Hint says how to allow the write.
	RefusedWrite RefusedKind = iota
	// DeniedWrite: Text is a path that no grant can make writable, and Hint says why.
	DeniedWrite
	// ReadOnly: Text could not be made or removed, in a folder that is visible.
	ReadOnly
	// ReadOnlyFile: Text is visible, and could not be changed.
	ReadOnlyFile
	// MissingFolder: Text could not be written, as its folder is absent.
	MissingFolder
	// Unreadable: Text is absent or hidden. It is sent only if Guard.Explain is set.
	Unreadable
	// ForeignSocket: Text is absent, or is a socket that no process inside has bound.
	ForeignSocket
	// DatagramSocket: Text was the address for a Unix datagram socket, on a kernel whose Landlock cannot confine it.
	DatagramSocket
	// RefusedCommand: Text names a command that was not started, and Hint says how to allow it.
	RefusedCommand
	// HeldWrite: Text is a protected path at which a write waits for review, and Hint says why.
	HeldWrite
	// HostDatagrams: Text is a UDP port that could not be bound, as the network is the host's.
	HostDatagrams
	// RefusedNetwork: Text describes an attempt to bypass the gateway, and Hint says how to allow it.
	RefusedNetwork
)

// NewRefused returns a Refused message.
func NewRefused(kind RefusedKind, text, hint string) *Message {
	return &Message{Kind: Refused, Number: int64(kind), Text: text, Hint: hint}
}

// RefusedKind returns what a Refused message is about.
func (m *Message) RefusedKind() RefusedKind { return RefusedKind(m.Number) }

// Limit names a resource limit, as the user sees it.
type Limit string

// The limits that can be hit.
const (
	LimitMemory  Limit = "memory"
	LimitPids    Limit = "pids"
	LimitTmpSize Limit = "tmp-size"
	LimitTimeout Limit = "timeout"
)

// NewLimited returns a Limited message.
func NewLimited(limit Limit) *Message { return &Message{Kind: Limited, Text: string(limit)} }

// Limit returns the limit that a Limited message is about.
func (m *Message) Limit() Limit { return Limit(m.Text) }
