package link

// These paths exist in every sandbox that has mounts.
const (
	// OwnDir holds the files that exist only inside the sandbox.
	OwnDir = "/run/cordon"
	// EmptyFile and EmptyFolder are mounted over the paths to hide.
	EmptyFile   = OwnDir + "/empty"
	EmptyFolder = OwnDir + "/none"
	// Itself can stand in place of EmptyFile or EmptyFolder. The path then shows its own content, read-only.
	Itself = "."
	// InitPath is where the binary is, if another program has to start it as init.
	InitPath = OwnDir + "/" + InitName
)

// Walls is the file tree and the listening sockets that init sets up.
type Walls struct {
	Mounts []Mount
	// HostPorts are ports on the sandbox's loopback that lead to the same port on the host's.
	HostPorts []uint16
	// CredentialPorts are the ports behind the base URLs and database addresses that credentials provide.
	CredentialPorts []uint16
	// NameServer is the last byte of the name server's address in 127.0.0.0/24.
	NameServer uint8
	// Routes is set if the policy allows any host.
	Routes bool
	// StandInPorts are the ports to listen on at each host name's address, where no guard can route a connection.
	StandInPorts []uint16
	// ImagePath is set if the image's PATH is to be appended to the command's.
	ImagePath bool
}

// Mount is one step in building the file tree.
type Mount struct {
	Op     Op
	Flags  Flags
	Path   string
	Source string
	// Device and Inode, unless they are zero, identify the file that must be at Path. Init checks them where another
	// program has made the mount.
	Device, Inode int64
	// Middle, Upper and Work are an Overlay's folders. Middle lies between Source and Upper, and may be "" or Upper.
	Middle, Upper, Work string
}

// FileMode returns the mode for the content of a File. A script can be run.
func FileMode(content string) uint32 {
	if len(content) > 2 && content[:2] == "#!" {
		return 0o755
	}
	return 0o644
}

// Op is what a Mount puts at its path.
type Op uint8

// The mount operations.
const (
	Bind    Op = iota // the host's Source, a path with no links in it
	Tmpfs             // Source holds its size in bytes, or is empty
	Symlink           // Source is the target
	File              // Source is the content
	Folder            // an empty one
	Copy              // a read-only bind of the sandbox's own Source
	Pin               // keeps Path from being renamed or removed
	Proc              // a fresh /proc
	Devpts            // a fresh /dev/pts
	Overlay           // the host's Source, with the writes going to Upper
)

// Flags qualify a Mount.
type Flags uint16

// The mount flags.
const (
	Writable Flags = 1 << iota
	NoExec
	Device
	IsFile
	// Create means that Path lies on one of the sandbox's own file systems, where init makes it. Init never makes a
	// path on the host's.
	Create
	// GuardWritten means that Landlock refuses writes here, and the guard performs them.
	GuardWritten
	// Socket means that the command may connect to the mounted socket.
	Socket
	// Personal means that a Tmpfs is for its owner alone, as a home is.
	Personal
	// OrReadOnly says to show an Overlay's Source read-only if the overlay cannot be mounted.
	OrReadOnly
	// Optional means that a command may have deleted Path in an overlay, which leaves nothing to cover.
	Optional
)
