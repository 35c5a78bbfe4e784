package guard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// socketState tells the command's own Unix sockets from the host's.
type socketState struct {
	// bound holds each socket's file open, so that its inode number passes to no other.
	bound map[inode]int
	// named holds those that the policy names, as they were before the command could move a folder. Their mounts keep them.
	named []inode
	// unsure is set once a socket has been bound in a place of the host's by the kernel.
	unsure bool
}

type inode struct{ device, number uint64 }

func inodeOf(info hostfs.Info) inode { return inode{info.Device, info.Inode} }

const (
	maxBound       = 1024
	socketTypeMask = 0xf
)

// path is "" for all but a Unix address that names a file.
func (a address) path() string {
	if a.family() != unix.AF_UNIX || len(a) > unix.SizeofSockaddrUnix {
		return ""
	}
	text, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(text)
}

func (g *Guard) bind(a *arguments) error {
	to, err := g.readAddress(a)
	if err != nil || (to.path() == "" && to.internet().Port() != link.NamePort) {
		return errProceed
	}
	socket, err := g.file(a.fd(0))
	switch {
	case err != nil:
		return err
	case to.path() == "":
		// This lets it share the port with the stub.
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
		return errProceed
	}
	return g.bindPath(socket, to)
}

func (g *Guard) bindPath(socket int, to address) error {
	if g.isStandIn(socket, to) {
		return unix.EPROTONOSUPPORT
	}
	p, err := g.resolve(cwd, to.path(), asEntry)
	if !g.Writes {
		return g.bindUnguarded(socket, to.path(), p, err)
	}
	if err = g.checkNewEntry(p, err); errors.Is(err, unix.EEXIST) {
		return unix.EADDRINUSE
	} else if err != nil {
		return err
	}
	name, dir, err := g.nameToBind(p, to.path())
	if err != nil {
		return err
	}
	return g.create(p, unix.S_IFSOCK, func() error { return g.bindAt(socket, p, dir, name) })
}

// nameToBind keeps the caller's spelling, which getsockname returns, if that can be looked up again safely.
func (g *Guard) nameToBind(p *place, text string) (name string, dir int, err error) {
	if !p.plain || text[0] == '@' {
		return "./" + p.spelled(), p.Dir, nil
	}
	dir, err = g.keep(unix.Openat(g.caller().proc, "cwd", folderFlags, 0))
	if base, _ := g.byDescriptor(dir); !path.IsAbs(text) && path.Join(base.path, text) != p.path {
		return "./" + p.Name, p.Dir, err // the caller has moved since
	}
	return text, dir, err
}

// bindUnguarded serves a bind where mounts do the protecting, only to know the socket again.
func (g *Guard) bindUnguarded(socket int, text string, p *place, err error) error {
	if err != nil || p.Name == "" || g.rules.Root(p.path) == "" {
		return errProceed
	} else if g.ConfinesSockets {
		g.sockets.unsure = true
		return errProceed
	}
	name, dir, err := g.nameToBind(p, text)
	if err != nil {
		return err
	}
	g.useUmask(g.callerUmask())
	return g.bindAt(socket, p, dir, name)
}

func (g *Guard) bindAt(socket int, p *place, dir int, name string) error {
	if err := unix.Fchdir(dir); err != nil && !path.IsAbs(name) {
		return err
	}
	var before unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &before)
	if err := unix.Bind(socket, &unix.SockaddrUnix{Name: name}); err != nil {
		return err
	}
	file, err := unix.Openat(p.Dir, p.Name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	// Where renames are not served, an older socket may have been moved there since.
	if err == nil && (g.Writes || isBornSince(file, before)) && g.sockets.remember(file) {
		return nil
	}
	_ = unix.Close(file)
	return nil
}

func isBornSince(file int, moment unix.Timespec) bool {
	var stat unix.Statx_t
	return unix.Statx(file, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) == nil && stat.Mask&unix.STATX_BTIME != 0 &&
		stat.Btime.Sec*1e9+int64(stat.Btime.Nsec) >= moment.Nano()
}

func (s *socketState) remember(file int) bool {
	var stat unix.Stat_t
	isFull := len(s.bound) >= maxBound
	for key, old := range s.bound {
		if unix.Fstat(old, &stat) == nil && (stat.Nlink == 0 || (isFull && isStale(old))) {
			_ = unix.Close(old)
			delete(s.bound, key)
		}
	}
	if len(s.bound) >= maxBound || unix.Fstat(file, &stat) != nil {
		s.unsure = true
		return false
	}
	if s.bound == nil {
		s.bound = map[inode]int{}
	}
	s.bound[inodeOf(hostfs.InfoOf(&stat))] = file
	return true
}

// judgeSocket opens the socket at a path, if the command may connect to it.
func (g *Guard) judgeSocket(text string) (file int, err error) {
	p, err := g.resolve(cwd, text, lookup{follow: true})
	if err == nil && !p.exists() {
		err = unix.ENOENT
	}
	if errors.Is(err, unix.ENOENT) && isHosts(p.path) && g.rules.Root(p.path) == "" {
		g.report(link.ForeignSocket, p.path, "")
	}
	if err == nil {
		file, _, err = g.object(p)
	}
	if err == nil {
		p, err = g.byDescriptor(file)
	}
	switch {
	case err != nil:
		return -1, err
	case g.hidden[p.path]:
		g.report(link.ForeignSocket, p.path, "")
		return -1, unix.ECONNREFUSED
	case p.info.Kind() != unix.S_IFSOCK:
		return -1, unix.ECONNREFUSED
	case g.isOwnSocket(file, p.info):
		return file, nil
	case isStale(file):
		return -1, unix.ECONNREFUSED // on which programs remove it
	case !g.sockets.unsure || !g.ConfinesSockets:
		g.report(link.ForeignSocket, p.path, "")
	}
	return -1, unix.EACCES
}

func (g *Guard) isOwnSocket(file int, info hostfs.Info) bool {
	if _, isBound := g.sockets.bound[inodeOf(info)]; isBound {
		return true
	}
	// The path would not tell: a host's folder can be shown beneath /tmp.
	mount := mountOf(file, "")
	return slices.Contains(g.sockets.named, inodeOf(info)) ||
		(mount != 0 && g.view == nil && slices.ContainsFunc(g.scratch, func(dir string) bool { return mountOf(cwd, dir) == mount }))
}

func mountOf(dir int, name string) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(dir, name, unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id
}

// isStale reports whether nothing is bound to a socket's file. No server notices a datagram socket's connect.
func isStale(file int) bool {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(probe)
	return errors.Is(addressOf(file).connect(probe), unix.ECONNREFUSED)
}

func addressOf(file int) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), ownName(file)...)
}

func (g *Guard) connectUnix(socket int, to address) error {
	switch {
	case g.isStandIn(socket, to):
		return unix.EPROTONOSUPPORT
	case len(to) > unix.SizeofSockaddrUnix:
		return unix.EINVAL
	case to.path() == "":
		return g.connectTo(socket, -1, to.connect) // an abstract name, in the sandbox's own network
	}
	file, err := g.judgeSocket(to.path())
	if err != nil {
		return err
	}
	return g.connectTo(socket, file, addressOf(file).connect)
}
