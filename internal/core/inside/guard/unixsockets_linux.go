package guard

import (
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/guard/rawsocket"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

func (s *sockets) ConnectUnix(socket int, to rawsocket.Address) error {
	if err := s.refuseStandIn(socket, to); err != nil {
		return err
	}
	if len(to) > unix.SizeofSockaddrUnix {
		return unix.EINVAL
	}
	if to.Path() == "" {
		return s.ConnectUnjudged(socket, to) // an abstract name, in the sandbox's own network
	}
	file, err := s.openIfAllowed(to.Path())
	if err != nil {
		return err
	}
	return s.connectKeeping(socket, addressOf(file), file)
}

// addressOf returns an address that leads to the very file that was judged.
func addressOf(file int) rawsocket.Address { return rawsocket.UnixAddress(DescriptorPath(file)) }

// openIfAllowed opens the socket file at a path, if the command may connect to it.
func (s *sockets) openIfAllowed(name string) (file int, err error) {
	p, err := s.resolver.resolve(cwd, name, followLinks)
	if err == nil && !p.Exists() {
		err = unix.ENOENT
	}
	if s.reporter.isMissingFromSandbox(p, err) {
		s.reporter.Report(link.ForeignSocket, p.Path, "")
	}
	if err == nil {
		file, err = s.resolver.openObject(p)
	}
	if err == nil {
		p, err = s.resolver.describe(file)
	}
	switch {
	case err != nil:
		return -1, err
	case s.areas.hidden[p.Path]:
		s.reporter.Report(link.ForeignSocket, p.Path, "")
		return -1, unix.ECONNREFUSED
	case p.Info.Kind() != unix.S_IFSOCK:
		return -1, unix.ECONNREFUSED
	case s.own.has(p.Info), s.isOnScratchMount(file):
		return file, nil
	case isStale(file):
		return -1, unix.ECONNREFUSED // programs remove the file on this error
	case !s.own.isIncomplete || !s.landlockConfines:
		s.reporter.Report(link.ForeignSocket, p.Path, "")
	}
	return -1, unix.EACCES
}

// isOnScratchMount goes by the mount and not by the path, since a folder of the host's can be shown beneath /tmp.
func (s *sockets) isOnScratchMount(file int) bool {
	if s.areas.view != nil {
		return false // there are no mounts
	}
	mount := mountOf(file, "")
	isSame := func(dir string) bool { return mountOf(cwd, dir) == mount }
	return mount != 0 && slices.ContainsFunc(s.areas.scratch, isSame)
}

func mountOf(dir int, name string) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(dir, name, unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id
}

// isStale reports whether nothing is bound to a socket file. It asks with a datagram socket, which no server notices.
func isStale(file int) bool {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(probe)
	return errors.Is(addressOf(file).Connect(probe), unix.ECONNREFUSED)
}

func (s *sockets) BindPath(socket int, to rawsocket.Address) error {
	if err := s.refuseStandIn(socket, to); err != nil {
		return err
	}
	p, err := s.resolver.resolve(cwd, to.Path(), asEntry)
	if !s.guardsWrites {
		if err != nil {
			return notify.ErrContinue
		}
		return s.bindUnguarded(socket, p, to.Path())
	}
	err = s.files.checkNew(p, err)
	if errors.Is(err, unix.EEXIST) {
		return unix.EADDRINUSE
	}
	if err != nil {
		return err
	}
	target, err := s.bindTarget(p, to.Path())
	if err != nil {
		return err
	}
	return s.files.create(p, unix.S_IFSOCK, func() error { return s.bindAndRemember(socket, p, target) })
}

// bindUnguarded is for when mounts protect the files. The guard then binds a socket only to recognise it later.
func (s *sockets) bindUnguarded(socket int, p *Place, name string) error {
	if p.Name == "" || !s.areas.hasGuardedRoot(p.Path) {
		return notify.ErrContinue
	}
	if s.landlockConfines {
		s.own.isIncomplete = true
		return notify.ErrContinue
	}
	target, err := s.bindTarget(p, name)
	if err != nil {
		return err
	}
	s.files.useCallersUmask()
	return s.bindAndRemember(socket, p, target)
}

// bindTarget returns a name to bind to, and the folder that it starts from. It keeps the caller's spelling, which
// getsockname returns, if that is sure to lead to the place again.
func (s *sockets) bindTarget(p *Place, name string) (hostfs.Entry, error) {
	if !p.isDirect || name[0] == '@' {
		return hostfs.Entry{Dir: p.Dir, Name: "./" + p.spelled()}, nil
	}
	dir, err := s.call.Keep(s.call.Caller.OpenWorkingDir())
	base, _ := s.resolver.describe(dir)
	if !path.IsAbs(name) && path.Join(base.Path, name) != p.Path {
		return hostfs.Entry{Dir: p.Dir, Name: "./" + p.Name}, err // the caller has changed directory since
	}
	return hostfs.Entry{Dir: dir, Name: name}, err
}

func (s *sockets) bindAndRemember(socket int, p *Place, target hostfs.Entry) error {
	// There is no bindat.
	if err := unix.Fchdir(target.Dir); err != nil && !path.IsAbs(target.Name) {
		return err
	}
	var before unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &before)
	if err := unix.Bind(socket, &unix.SockaddrUnix{Name: target.Name}); err != nil {
		return err
	}
	file, err := unix.Openat(p.Dir, p.Name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	// If the guard does not serve renames, an older socket may have been moved there since.
	isRemembered := err == nil && (s.guardsWrites || isBornSince(file, before)) && s.own.remember(file)
	if !isRemembered {
		_ = unix.Close(file)
	}
	return nil
}

func isBornSince(file int, moment unix.Timespec) bool {
	var stat unix.Statx_t
	err := unix.Statx(file, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat)
	return err == nil && stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec*1e9+int64(stat.Btime.Nsec) >= moment.Nano()
}

// ownSockets knows the socket files in the host's folders that the command may connect to.
type ownSockets struct {
	// bound has those that the command bound. Each is held open, so that no other file gets its inode number.
	bound map[inode]int
	// allowed has those that the policy names, as they were before the command could move a folder. Their mounts keep
	// their inode numbers.
	allowed []inode
	// isIncomplete is set once the command has bound a socket that is not in bound.
	isIncomplete bool
}

const maxBound = 1024

func (o *ownSockets) has(info hostfs.Info) bool {
	_, isBound := o.bound[inodeOf(info)]
	return isBound || slices.Contains(o.allowed, inodeOf(info))
}

// remember takes over the descriptor if it returns true.
func (o *ownSockets) remember(file int) bool {
	isFull := len(o.bound) >= maxBound
	for key, old := range o.bound {
		if info, err := fstat(old); err == nil && (info.Links == 0 || (isFull && isStale(old))) {
			_ = unix.Close(old)
			delete(o.bound, key)
		}
	}
	info, err := fstat(file)
	if len(o.bound) >= maxBound || err != nil {
		o.isIncomplete = true
		return false
	}
	if o.bound == nil {
		o.bound = map[inode]int{}
	}
	o.bound[inodeOf(info)] = file
	return true
}
