package guard

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// With no mounts, the guard performs every open. Landlock cannot take a hidden file
// out of a folder that it allows, so no open that can read may go back to the kernel.

// view says what mounts would have shown at each path.
type view struct {
	mounts map[string]link.Mount
	// ancestors are the folders that lead to one.
	ancestors map[string]bool
	empty     string
	// terminals holds the name of each of the sandbox's own ptys open. That loses its link when the number is freed.
	terminals map[string]int
}

func newView(mounts []link.Mount) *view {
	v := &view{mounts: map[string]link.Mount{}, ancestors: map[string]bool{}, terminals: map[string]int{}}
	v.empty = emptyFolder(mounts)
	for _, m := range mounts {
		if m.Op != link.Symlink {
			v.mounts[m.Path] = m
		}
		for dir := m.Path; dir != "/"; {
			dir = path.Dir(dir)
			v.ancestors[dir] = true
		}
	}
	return v
}

// emptyFolder is among the sandbox's own files, which are the first mount.
func emptyFolder(mounts []link.Mount) string {
	return path.Join(mounts[0].Source, path.Base(link.EmptyFolder))
}

// at returns an empty Tmpfs for a path that is absent or hidden.
func (v *view) at(name string) link.Mount {
	// A descriptor may lead to a hidden file that the host has replaced since.
	if was, isGone := strings.CutSuffix(name, " (deleted)"); isGone && !isShown(v.at(was)) {
		return v.at(was)
	}
	for ; path.IsAbs(name) && name != "/"; name = path.Dir(name) {
		if m, found := v.mounts[name]; found {
			return m
		}
	}
	return link.Mount{Op: link.Tmpfs}
}

func isShown(m link.Mount) bool { return m.Op == link.Bind && m.Source == m.Path }

func (v *view) isWritable(name string) bool {
	m := v.at(name)
	return isShown(m) && m.Flags&(link.Writable|link.Device) == link.Writable
}

// redirect gives /dev/shm a folder of its own. The C library only opens, links and removes files there.
func (v *view) redirect(text string) string {
	const shared = "/dev/shm"
	if m, found := v.mounts[shared]; found && strings.HasPrefix(text, shared+"/") {
		return m.Source + text[len(shared):]
	}
	return text
}

// OwnTerminal lets the command open the pty that a master of init's leads to.
func (g *Guard) OwnTerminal(master int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.view != nil {
		g.view.own(master)
	}
}

func (v *view) own(master int) {
	for name, held := range v.terminals {
		if !v.isOwnTerminal(name) {
			_ = unix.Close(held)
			delete(v.terminals, name)
		}
	}
	if number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN); err == nil {
		name := "/dev/pts/" + strconv.Itoa(int(number))
		v.terminals[name], _ = unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
}

func (v *view) isOwnTerminal(name string) bool {
	var stat unix.Stat_t
	held, found := v.terminals[name]
	return found && unix.Fstat(held, &stat) == nil && stat.Nlink > 0
}

// isNameless is true for a pipe, a socket or a memfd.
func isNameless(p *place) bool {
	return p.Name == "" && (!path.IsAbs(p.path) || (strings.HasPrefix(p.path, "/memfd:") && p.info.Links == 0))
}

func (g *Guard) openInView(dirfd int, text string, flags int, mode uint32) error {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	writes := flags&(unix.O_ACCMODE|unix.O_TRUNC) != unix.O_RDONLY
	p, err := g.resolve(dirfd, text, lookup{follow: flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive, reads: !writes && flags&unix.O_CREAT == 0})
	creates := flags&unix.O_CREAT != 0 && (!p.exists() || flags&unix.O_EXCL != 0)
	m := g.view.at(p.path)
	switch isReplaced := m.Op == link.Bind && m.Source != m.Path && m.Flags&link.IsFile != 0; {
	case isReplaced && !writes && !creates && m.Path == strings.TrimSuffix(p.path, " (deleted)"):
		if g.hidden[m.Path] && g.Explain {
			g.report(link.Unreadable, m.Path, "")
		}
		return g.giveFile(m.Source, flags)
	case g.phantoms[p.path] != "" && !writes && !creates:
		return g.giveFile(g.phantoms[p.path], flags)
	case err != nil:
		_ = g.unresolved(p, err, creates)
		return err
	case p.Name == "" && p.info.Kind() == unix.S_IFREG && !g.isServed(p) && g.keptStream(p, flags) >= 0:
		g.value, err = g.listener.give(g.now.id, g.keptStream(p, flags), anyNumber, flags)
		return err
	case g.isServed(p) && (writes || creates):
		if err = g.openServed(p, flags, mode, writes); errors.Is(err, errProceed) {
			return unix.EACCES
		}
		return err
	case !p.exists() && !creates:
		return unix.ENOENT
	case p.exists() && creates:
		return unix.EEXIST
	case isNameless(p), isShown(m) && !creates && (!writes || m.Flags&link.Device != 0):
		return g.giveExisting(p, flags)
	case !creates && (m.Op == link.Proc || paths.Within(p.path, "/dev")):
		return g.openSpecial(p, flags, writes)
	case writes || creates:
		return g.refuseWrite(p)
	case p.isDir() && (g.view.ancestors[p.path] || m.Path == p.path):
		return g.giveFile(g.view.empty, flags)
	}
	if g.Explain {
		g.report(link.Unreadable, p.path, "")
	}
	return unix.EACCES
}

func (g *Guard) refuseWrite(p *place) error {
	if err := g.checkChange(p); err != nil {
		return err
	} else if p.exists() {
		_ = g.leaveAs(link.ReadOnlyFile, p)
	} else {
		_ = g.leaveAs(link.ReadOnly, p)
	}
	return unix.EACCES
}

func (g *Guard) giveFile(name string, flags int) error {
	return g.giveOpened(&place{Entry: hostfs.Entry{Dir: cwd, Name: name}}, flags&^unix.O_CREAT, 0)
}

// giveExisting opens the very file that was judged.
func (g *Guard) giveExisting(p *place, flags int) error {
	switch flags &^= unix.O_CREAT; {
	case p.path == "/dev/tty":
		return g.openControlling(flags)
	case p.info.Kind() == unix.S_IFIFO && !isNameless(p) && flags&unix.O_NONBLOCK == 0:
		return g.awaitWriter(p, flags)
	}
	return g.giveOpened(p, flags, 0)
}

// openSpecial serves the sandbox's own processes and terminals, among the host's.
func (g *Guard) openSpecial(p *place, flags int, writes bool) error {
	// Once it is held, a number that is used again leads to no other file.
	object, _, err := g.object(p)
	if err != nil {
		return err
	}
	held := &place{Entry: hostfs.Entry{Dir: object}, path: p.path}
	first, _, _ := strings.Cut(strings.TrimPrefix(p.path, "/proc/"), "/")
	switch pid, err := strconv.Atoi(first); {
	case p.path == "/dev/ptmx" || p.path == "/dev/pts/ptmx":
		if err = g.giveOpened(p, flags&^unix.O_CREAT, 0); err == nil {
			g.view.own(g.opened[len(g.opened)-1])
		}
		return err
	case p.isDir() && !writes && paths.Within(p.path, "/dev"):
		return g.giveFile(g.view.empty, flags)
	case g.view.isOwnTerminal(p.path), err == nil && isOwnProcess(pid),
		err != nil && !writes && paths.Within(p.path, "/proc") && first != "sysvipc" && !slices.Contains(g.ProcSecrets, p.path):
		return g.giveOpened(held, flags&^unix.O_CREAT, 0)
	}
	return unix.EACCES
}

// openControlling opens the caller's terminal, which need not be init's.
func (g *Guard) openControlling(flags int) error {
	const terminalField, firstPtyMajor = 4, 136
	fields := statFields(int(g.now.tid))
	if len(fields) <= terminalField {
		return unix.ENXIO
	}
	device, _ := strconv.ParseUint(fields[terminalField], 10, 64)
	name := "/dev/pts/" + strconv.Itoa(int(unix.Major(device)-firstPtyMajor)<<8+int(unix.Minor(device)))
	if !g.view.isOwnTerminal(name) {
		return unix.ENXIO
	}
	return g.giveOpened(&place{Entry: hostfs.Entry{Dir: g.view.terminals[name]}}, flags, 0)
}

// awaitWriter opens a FIFO for reading. Only a thread that waits in the kernel can tell when a writer has come.
func (g *Guard) awaitWriter(p *place, flags int) error {
	object, name, err := g.object(p)
	if err != nil {
		return err
	} else if g.waiting.Load() >= maxWaiting {
		return unix.ENFILE
	}
	g.opened = slices.DeleteFunc(g.opened, func(fd int) bool { return fd == object })
	return g.inBackground(func(n notification) (int, error) {
		defer unix.Close(object)
		opened, isAbandoned := make(chan int), false
		go func() {
			fd, err := 0, error(unix.EINTR)
			for errors.Is(err, unix.EINTR) {
				fd, err = unix.Open(name, flags&^unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			}
			opened <- fd
		}()
		for {
			select {
			case fd := <-opened:
				defer unix.Close(fd)
				if isAbandoned {
					return 0, restartCall
				} else if fd < 0 {
					return 0, unix.EACCES
				}
				return g.listener.give(n.id, fd, anyNumber, flags)
			case <-time.After(10 * time.Millisecond):
			}
			if isAbandoned = isAbandoned || !g.listener.isWaiting(n.id) || isSignalled(int(n.tid)); isAbandoned {
				writer, _ := unix.Open(name, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
				_ = unix.Close(writer)
			}
		}
	})
}

// keepStreams holds a command's files for /dev/stderr and its kin, which Landlock would not let init open.
func (g *Guard) keepStreams(id int64, streams []int) {
	for _, fd := range streams {
		var stat unix.Stat_t
		if g.view != nil && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			copied, _ := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			g.kept[id] = append(g.kept[id], copied)
		}
	}
}

// keptStream returns -1 unless the place is such a file, and was given for that access.
func (g *Guard) keptStream(p *place, flags int) int {
	for _, fds := range g.kept {
		for _, fd := range fds {
			var stat unix.Stat_t
			given, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
			if given &= unix.O_ACCMODE; unix.Fstat(fd, &stat) == nil && inodeOf(hostfs.InfoOf(&stat)) == inodeOf(p.info) &&
				(given == unix.O_RDWR || given == flags&unix.O_ACCMODE) {
				return fd
			}
		}
	}
	return -1
}
