package link

// Message is one unit on the link. Its Kind says which of the other fields are used, and what they mean.
type Message struct {
	Kind Kind
	// ID is the number of the command in a warm sandbox that the message is about, or 0.
	ID      int64
	Number  int64
	Signal  int64
	Text    string
	Hint    string
	Walls   Walls
	Command Command
}

// Kind says what a message is.
type Kind uint8

// The messages from the supervisor.
const (
	// Build carries Walls for init to make. See also NewProbe.
	Build Kind = iota + 1
	// Exec carries the Command to start. These descriptors come with it, in this order:
	//   - one for each stream that is not a terminal, and the reply descriptor if Command.Reply is set;
	//   - if Guard.Run is set: the workspace's folder of records, the run's record, and one for each of Guard.Mounted;
	//   - the cgroup.procs file of each cgroup to join.
	// For a warm sandbox it has no streams, and starts nothing.
	Exec
	// SignalProcess carries in Number a signal for the command.
	SignalProcess
	// SignalGroup carries in Number a signal for the command's process group.
	SignalGroup
	// Resume continues the command, or starts it once its pty is ready. See NewResume.
	Resume
	// Dial asks for a connection to the sandbox's port in Number.
	Dial
	// Spawn carries one Command for a warm sandbox, with a descriptor for each stream that is not a terminal.
	// Every later message about that command has the same ID.
	Spawn
	// Suspend says that the user has typed Ctrl-Z for a command of a warm sandbox.
	Suspend
	// Dismiss tells a warm init to kill every process that does not belong to a running command.
	Dismiss
	// Resize carries a terminal's rows in Number, and its columns in Signal. It is for a pty beyond a bridge.
	Resize
	// SignalForeground carries in Number the signal of a key such as Ctrl-C, for a pty that does not raise it itself.
	SignalForeground
	// Answer answers an Ask. See NewAnswer.
	Answer
	// Settle asks for all that the guard has to report so far, and then for Settled with the same Number.
	Settle

	// Confine goes to an init on macOS, before Build. Command.Argv is sandbox-exec with its profile, and Text is the
	// path of Cordon's own program. Before Confine, the supervisor sends a Listening for each of the gateway's
	// sockets, which init hands back.
	Confine Kind = 31
)

// The messages from init.
const (
	// Listening carries a socket that is bound to the port in Number: the gateway's port, a host port or a
	// credential's port. With Datagrams in Text, it is the name server's socket.
	Listening Kind = iota + 32
	// Terminal carries the pty's master. The command starts on the next Resume.
	Terminal
	// Started says that the command runs, or that a warm sandbox is ready for commands.
	Started
	// Stopped carries in Number the signal that stopped the command.
	Stopped
	// Limited says that a limit was hit. See NewLimited.
	Limited
	// Refused reports something that the command tried and could not do. See NewRefused.
	Refused
	// Notice carries in Text something that the user should know.
	Notice
	// Changed carries changed paths in Text, each followed by a NUL.
	Changed
	// GitWork says that the guard has checks to make in git's files when the command ends. Text has, one a line, the
	// notes with which the host can make them if init is killed. With no Text, the checks are done.
	GitWork
	// Ask is a question of the guard's. See NewAsk.
	Ask
	// Dialled answers a Dial, with the connection if one was made.
	Dialled
	// Exited carries the exit code in Number, and in Signal the signal that ended the command, if any.
	// Unless the sandbox is warm, nothing else in it is alive by then.
	Exited
	// Failed says that the command did not start. See NewFailed.
	Failed
	// Block goes from a warm sandbox's supervisor to a client. Text is a category, a space, and what was refused.
	Block
	// Ready is the first message of an init that another program has started. Text is its Version.
	Ready
	// Accepted carries one client connection to the port in Number, where init cannot hand over a listener.
	// With Datagrams in Text, it is a client of the name server.
	Accepted
	// Settled answers a Settle.
	Settled
	// Preview is a Refused that may not stand at the command's end, such as a held file that is then deleted. It
	// precedes a Settled.
	Preview
)

// probe is the Number of a Build that no command will follow.
const probe = 1

// NewProbe returns a Build that no command will follow. Init tries the walls, and always answers with Failed: FailHost
// if it cannot make them, FailGuard if it cannot run the guard, and another reason if both work.
func NewProbe(walls Walls) *Message { return &Message{Kind: Build, Number: probe, Walls: walls} }

// IsProbe reports whether a Build came from NewProbe.
func (m *Message) IsProbe() bool { return m.Number == probe }

// Placement says whether a command's process group has its terminal.
type Placement int64

// The placements.
const (
	Background Placement = iota
	Foreground
)

// NewResume returns a Resume message.
func NewResume(placement Placement) *Message { return &Message{Kind: Resume, Number: int64(placement)} }

// Placement returns where a Resume puts the command.
func (m *Message) Placement() Placement { return Placement(m.Number) }
