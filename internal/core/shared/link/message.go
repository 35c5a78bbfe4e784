// Package link is the protocol between the supervisor and init. Both ends are
// the same binary, so it has no versions.
package link

import (
	"math/bits"
	"runtime/debug"

	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// InitName is the last name of an argv[0] that makes the binary act as init.
const InitName = forkinit.Name

// Init's one argument says how much of the walls it is to make.
const (
	// Bare: there are none.
	Bare = "bare"
	// Walled: it is in fresh namespaces, and makes the rest.
	Walled = forkinit.WalledMode
	// Staged is Walled for a program that makes further walls, and so must not be confined.
	Staged = "staged"
	// Adopted: another program has made the namespaces and the mounts.
	Adopted = "adopted"
	// Bridged is Adopted with the link on standard input and output.
	Bridged = "bridged"
	// Unmounted: there are no namespaces, and the mounts only say what may be reached.
	Unmounted = "unmounted"
)

// These are in every sandbox that has mounts.
const (
	// OwnDir holds the files that exist only there.
	OwnDir = "/run/cordon"
	// EmptyFile and EmptyFolder are what a hidden path shows.
	EmptyFile   = OwnDir + "/empty"
	EmptyFolder = OwnDir + "/none"
	// Itself, in the place of one of those, shows the path as it is, read-only.
	Itself = "."
	// InitPath is where the binary is, if another program has to start it.
	InitPath = OwnDir + "/" + InitName
)

// UserVariable gives an init that starts as root on gVisor the user to become.
const UserVariable = "CORDON_INIT_USER"

// InitFD is the descriptor of the link in init.
const InitFD = forkinit.LinkFD

// Kind says what a message is.
type Kind uint8

// From the supervisor.
const (
	// Build carries Walls. With Probe in Number, init only answers whether the guard can run.
	Build Kind = iota + 1
	// Exec carries Command, with a descriptor for each stream that is not a
	// terminal, then the workspace's folder of records and the run's record if
	// Guard names a run, then those that Guard.Mounted lists, then one cgroup.procs file for each cgroup to join.
	// For a warm sandbox it has no streams, and starts nothing.
	Exec
	// SignalProcess and SignalGroup carry a signal in Number.
	SignalProcess
	SignalGroup
	// Resume continues the command: in the pty's foreground if Number is 1.
	Resume
	// Dial asks for a connection to the sandbox's port in Number.
	Dial
	// Spawn carries one command for a warm sandbox, with a descriptor for each stream that is not a terminal.
	// Its ID is then in each message about it.
	Spawn
	// Suspend says that the user has typed Ctrl-Z for a command of a warm sandbox.
	Suspend
	// Dismiss has a warm init kill what no running command has started.
	Dismiss
	// Resize carries a terminal's rows in Number, and its columns in Signal. It is for a pty beyond a bridge.
	Resize
	// SignalForeground carries the signal of a key, for a pty that does not raise it.
	SignalForeground
)

// From init.
const (
	// Listening carries a socket that is bound to the port in Number: the
	// gateway's, a host port, a credential's or, with Datagrams in Text, the name server's.
	Listening Kind = iota + 32
	// Terminal carries the pty's master. The command starts on the next Resume.
	Terminal
	Started
	// Stopped carries the signal that stopped the command in Number.
	Stopped
	// Limited names the limit that was hit in Text.
	Limited
	// Refused carries something that the guard saw fail; see RefusedWrite.
	Refused
	// Notice carries in Text something that the user should know.
	Notice
	// Changed carries changed paths in Text, each followed by a NUL.
	Changed
	// Dialled answers a Dial, with the connection if one was made.
	Dialled
	// Exited carries the exit code in Number, and any signal in Signal.
	// Unless the sandbox is warm, nothing else in it is alive by then.
	Exited
	// Failed carries one of the Fail values in Number, and the cause in Text.
	Failed
	// Block goes from a warm sandbox's supervisor to a caller. Text is a category, a space, and what was refused.
	Block
	// Ready is the first word of an init that another program has started. Text is its Version.
	Ready
	// Accepted carries one client of the port in Number, where no listener can be handed over.
	// With Datagrams in Text, it is the name server's.
	Accepted
)

// Probe marks a Build that no command will follow.
const Probe = 1

// Why a command did not start.
const (
	// FailHost: this host cannot make the backend's walls, whatever the policy.
	FailHost = iota + 1
	// FailGuard: it can make them, but cannot run the guard.
	FailGuard
	FailSetup
	FailNotFound
	FailNotExecutable
	// FailCommand: a command rule refuses it. Text and Hint are as for RefusedCommand.
	FailCommand
	// FailDirectory: the command cannot start where it asked to.
	FailDirectory
)

// Names of limits, as Limited carries them.
const (
	LimitMemory  = "memory"
	LimitPids    = "pids"
	LimitTmpSize = "tmp-size"
	LimitTimeout = "timeout"
)

// Message is one unit on the link.
type Message struct {
	Kind    Kind
	ID      int64
	Number  int64
	Signal  int64
	Text    string
	Hint    string
	Walls   Walls
	Command Command
}

// Walls is the file tree and the listeners that init sets up.
type Walls struct {
	Mounts    []Mount
	HostPorts []uint16
	// CredentialPorts are for base URLs and databases.
	CredentialPorts []uint16
	// NameServer is the last byte of the stub's address in 127.0.0.0/24.
	NameServer uint8
	// Routes is set if the policy allows any host.
	Routes bool
	// StandInPorts are those to listen on at each name's address, where no guard can route a connection.
	StandInPorts []uint16
	// ImagePath is set if the command's PATH is to go on with the image's.
	ImagePath bool
}

// Op is what a Mount puts at its path.
type Op uint8

// The mount operations.
const (
	Bind    Op = iota // the host's Source, a path with no links in it
	Tmpfs             // Source holds its size in bytes, or is empty
	Symlink           // Source is the target
	File              // Source is the content
	Folder            // empty
	Copy              // the sandbox's own Source, read-only
	Pin               // keeps Path from being renamed or removed
	Proc
	Devpts
)

// Flags qualify a Mount.
type Flags uint8

// The mount flags.
const (
	Writable Flags = 1 << iota
	NoExec
	Device
	IsFile
	// Create means that Path lies on one of the sandbox's own file systems,
	// where init makes it. Init never makes a path on the host's.
	Create
	// GuardWritten means that Landlock refuses writes here, and the guard performs them.
	GuardWritten
	// Socket means that the command may connect to what is mounted.
	Socket
)

// Mount is one step in building the file tree.
type Mount struct {
	Op     Op
	Flags  Flags
	Path   string
	Source string
	// Device and Inode, unless they are zero, are what must be there once another program has made the mount.
	Device, Inode int64
}

// Command is what init runs.
type Command struct {
	Argv, Env []string
	Dir       string
	// Terminals has bit n set where descriptor n is to be the pty.
	Terminals int64
	// Script is set if the program is the shell that Cordon chose for a string, which needs no permission.
	Script bool
	// Reply is set if one more descriptor follows the streams, to be the command's 3.
	Reply bool
	// Umask is for a Spawn.
	Umask  int64
	Limits Limits
	Guard  Guard
}

// Limits are those that init enforces. Zero means none.
type Limits struct {
	NoFile      int64
	Processes   int64 // by RLIMIT_NPROC and the watchdog
	Memory      int64 // by the watchdog
	Cores       int64 // by CPU affinity
	Quota       int64 // in thousandths of a core: the container's cgroup must hold to it
	TmpSize     int64 // the mount enforces it; init only reports it
	TimeoutNano int64
}

// Descriptors returns how many come with the command for its streams and its reply.
func (c *Command) Descriptors() int {
	count := 3 - bits.OnesCount64(uint64(c.Terminals))
	if c.Reply {
		count++
	}
	return count
}

// Version tells whether two builds for different systems speak alike.
func Version() string {
	info, _ := debug.ReadBuildInfo()
	if info == nil {
		return ""
	}
	return info.Main.Version
}
