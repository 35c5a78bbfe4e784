package guard

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/guard/rawsocket"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Only the landlock backend, and the pods that build on it, use this file. Everywhere else the Emulator is nil.

// NoNamespaces describes a sandbox that shares the host's mounts, network, processes and IPC.
type NoNamespaces struct {
	// Mounts is the plan that would have been mounted.
	Mounts          []link.Mount
	CredentialPorts []uint16
	// ProcSecrets are the files of /proc that must not be read.
	ProcSecrets []string
	// ConfinesSignals says that Landlock keeps signals inside, as it does from ABI 6.
	ConfinesSignals bool
	// Hand sends the supervisor a message with descriptors.
	Hand func(message *link.Message, fds ...int)
}

// Emulator does in the guard what namespaces would do. Its methods run with the guard's mutex held, unless they say
// otherwise.
type Emulator interface {
	View
	// Handlers returns the handlers for sockets, which replace the guard's own, and those for processes and IPC.
	Handlers() []notify.Handler
	// Connected is told of each socket whose connect has succeeded or is under way. Any goroutine may call it.
	Connected(socket int)
	// BeginCommand and EndCommand surround a command of a warm sandbox.
	BeginCommand(id int64, streams []int)
	EndCommand(id int64)
	// OwnTerminal lets the command open the pty that a master of init's leads to.
	OwnTerminal(master int)
	// Ending says that init is about to kill all that is left. Any goroutine may call it.
	Ending()
	// Close removes what the end of the namespaces would have removed.
	Close()
}

// View does what mounts would do.
type View interface {
	// Redirect returns the path to resolve in place of the one that the caller gave.
	Redirect(name string) string
	// IsWritable reports whether a real path would be on a writable mount.
	IsWritable(name string) bool
	// IsPrivate reports whether a file on no writable mount is the sandbox's own all the same, as a pipe is.
	IsPrivate(p *Place) bool
	// MayRun reports whether a file would be there to be run.
	MayRun(p *Place) bool
	// Open serves every open, even for reading. It never returns notify.ErrContinue.
	Open(dirfd int, name string, flags int, mode uint32) error
	// HasVirtualFiles reports whether the sandbox has files at paths that the host lacks.
	HasVirtualFiles() bool
	// StatVirtual serves a stat or an access call if it names such a file, and reports whether it did.
	StatVirtual(lookup Lookup) (bool, error)
}

// Lookup is a call that only looks at a path, such as stat.
type Lookup struct {
	Kind  LookupKind
	Dirfd int
	// Args starts with the path.
	Args []uint64
}

// LookupKind says what a Lookup's arguments after the path are.
type LookupKind uint8

// The kinds of lookup.
const (
	Stat   LookupKind = iota // a struct stat
	Statx                    // flags, a mask and a struct statx
	Access                   // a mode
	Chdir                    // none
)

// EmulatorOptions are what the guard gives an Emulator.
type EmulatorOptions struct {
	NoNamespaces
	// Streams are the first command's standard streams.
	Streams []int
	// Explain is set if reads that fail are to be reported.
	Explain bool

	Call     *notify.Call
	Files    FileService
	Sockets  SocketService
	Reporter ReportService
}

// FileService is what an Emulator may ask the guard to do with files.
type FileService interface {
	// ResolveForOpen follows a path as open would with those flags.
	ResolveForOpen(dirfd int, name string, flags int) (*Place, error)
	// OpenObject returns an O_PATH descriptor on the file at a place, which lasts until the call is answered.
	OpenObject(p *Place) (int, error)
	// OpenWritable serves an open in a writable place: it judges the write, saves the file and opens it.
	OpenWritable(p *Place, flags int, mode uint32) error
	// GiveOpened opens a file, unjudged, as the call's result. It returns init's copy, which lasts until the answer.
	GiveOpened(file hostfs.Entry, flags int, mode uint32) (int, error)
	// CheckModify returns the violation if a file is protected.
	CheckModify(p *Place) error
	// IsDisguised reports whether the guard writes through a copy at that path.
	IsDisguised(name string) bool
	// IsHidden reports whether the policy hides exactly that path.
	IsHidden(name string) bool
}

// SocketService is what an Emulator may ask the guard to do with sockets.
type SocketService interface {
	// BindPath binds a socket to a Unix address that names a file, if the command may make that file.
	BindPath(socket int, to rawsocket.Address) error
	// ConnectUnix connects to a Unix socket, unless that is one of the host's.
	ConnectUnix(socket int, to rawsocket.Address) error
	// ConnectUnjudged connects a socket to any address, in the background if that can block.
	ConnectUnjudged(socket int, to rawsocket.Address) error
	// IsRouted reports whether only the gateway can lead to an address.
	IsRouted(to netip.AddrPort) bool
	// Route names the destination to the gateway, which the socket is connected to, and waits for its verdict.
	Route(socket int, gateway unix.Sockaddr, to netip.AddrPort) error
	// ServeSocketPair serves a socketpair call for Unix datagram sockets.
	ServeSocketPair(a *notify.Args) error
}

// ReportService tells the supervisor what was blocked.
type ReportService interface {
	Report(kind link.RefusedKind, text, hint string)
	// ReportReadOnly reports a change to a read-only place, unless it is one that programs do without.
	ReportReadOnly(kind link.RefusedKind, p *Place)
	// ReportMissingFolder reports a file that could not be made, if err says that the sandbox lacks its folder.
	ReportMissingFolder(p *Place, err error)
}
